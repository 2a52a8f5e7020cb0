#include "ops/recurrent.h"

#include "onnx/import.h"
#include "onnx/quantized.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace sardonyx::onnx {
namespace {

using Cell = Recurrent::Cell;

std::vector<Recurrent::Direction> read_directions(const Import& n, Cell cell) {
  const std::string name = n.string_attr("direction", "forward");
  require(name == "forward" || name == "reverse" || name == "bidirectional", "there is no direction '{}'",
          name);
  std::vector<Recurrent::Direction> directions = {{.backward = name == "reverse"}};
  if (name == "bidirectional") directions.push_back({.backward = true});

  const size_t functions = cell == Cell::kLstm ? 3 : cell == Cell::kGru ? 2 : 1;
  const std::vector<std::string> names = n.strings_attr("activations");
  require(names.empty() || names.size() >= functions * directions.size(), "expected {} activations, got {}",
          functions * directions.size(), names.size());
  // Each parameter goes to the next function that takes one.
  const std::vector<float> alphas = n.floats_attr("activation_alpha");
  const std::vector<float> betas = n.floats_attr("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  for (size_t i = 0; i < functions * directions.size(); ++i) {
    const char* usual = cell != Cell::kSimple && i % functions == 0 ? "Sigmoid" : "Tanh";
    Activation& activation = directions[i / functions].activations.at(i % functions);
    activation = Activation::named(names.empty() ? usual : names[i]);
    if (activation.takes_alpha() && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.takes_beta() && beta != betas.end()) activation.beta = *beta++;
  }
  return directions;
}

Vals import_recurrent(const Import& n, Cell cell, Val weights, Val recurrence) {
  const Recurrent attrs{cell, read_directions(n, cell),
                        n.float_attr("clip", std::numeric_limits<float>::infinity()), n.flag("input_forget"),
                        n.flag("linear_before_reset")};
  require(attrs.clip > 0, "clip must be positive, not {}", attrs.clip);
  require(n.input(0).rank() == 3 && weights.rank() == 3 && recurrence.rank() == 3,
          "X, W and R must have rank 3, but are {}, {} and {}", n.input(0).type(), weights.type(),
          recurrence.type());
  if (n.has("hidden_size"))
    unify(n.int_attr("hidden_size"), recurrence.dim(2), "hidden_size and the width of R");
  const bool batch_first = n.flag("layout");
  const auto swapped = [&](Val x) { return x && batch_first ? transpose(x, {1, 0, 2}) : x; };

  Val projected = n.builder().add(MatMul{.transpose_b = true}, {swapped(n.input(0)), flatten(weights, 0, 2)});
  Val reset_bias;
  if (n.has_input(3)) {
    const Val size = size_of(recurrence, 2);
    const Val both =
        reshape(n.input(3), {std::ssize(attrs.directions), 2, size * static_cast<double>(attrs.gates())});
    Val of_state = slice(both, 1, 1, 2);
    if (cell == Cell::kGru && attrs.resets_product) {
      reset_bias = squeeze(slice(of_state, 2, size * 2, kToEnd), {1});
      of_state = pad(slice(of_state, 2, 0, size * 2), 2, 0, size);
    }
    projected = projected + flatten(slice(both, 1, 0, 1) + of_state, 0, 3);
  }
  Vals results =
      n.builder().add_all(attrs, {projected, recurrence, n.optional_input(4), swapped(n.optional_input(5)),
                                  swapped(n.optional_input(6)), n.optional_input(7), reset_bias});
  results[0] = transpose(results[0], batch_first ? Axes{1, 0, 2, 3} : Axes{0, 2, 1, 3});
  for (size_t i = 1; i < results.size(); ++i) results[i] = swapped(results[i]);
  return results;
}

}  // namespace

Vals lstm_with_weights(const Import& n, Val weights, Val recurrence) {
  return import_recurrent(n, Cell::kLstm, weights, recurrence);
}

Family recurrent_family() {
  return {kOnnxDomain,
          {
              {"RNN", [](Import& n) { return import_recurrent(n, Cell::kSimple, n.input(1), n.input(2)); }},
              {"GRU", [](Import& n) { return import_recurrent(n, Cell::kGru, n.input(1), n.input(2)); }},
              {"LSTM", [](Import& n) { return import_recurrent(n, Cell::kLstm, n.input(1), n.input(2)); }},
          }};
}

}  // namespace sardonyx::onnx
