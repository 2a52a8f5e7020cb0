// The optimizers of the training preview. Their inputs are a rate, a step number, and then one list each of
// weights, gradients and every kind of state. Their outputs are the lists of new weights and new state.

#include "onnx/import.h"
#include "ops/elementwise.h"

namespace sardonyx::onnx {
namespace {

struct Update {
  Val rate;  ///< A double, as is the step.
  Val step;
  Val weights;
  Val gradient;  ///< With the regularization's.
  Vals state;
};

Vals momentum(const Import& n, const Update& u) {
  const DType dtype = u.weights.dtype();
  const std::string mode = n.string_attr("mode");
  require(mode == "standard" || mode == "nesterov", "mode must be standard or nesterov, not '{}'", mode);
  const float alpha = n.float_attr("alpha");
  const Val beta = where(u.step > 0, n.builder().scalar(dtype, n.float_attr("beta")), 1);
  const Val velocity = u.state[0] * alpha + u.gradient * beta;
  const Val direction = mode == "standard" ? velocity : u.gradient + velocity * alpha;
  return {u.weights - cast(u.rate, dtype) * direction, velocity};
}

Vals adagrad(const Import& n, const Update& u) {
  const Val rate = cast(u.rate / (1 + u.step * n.float_attr("decay_factor", 0.0F)), u.weights.dtype());
  const Val squares = u.state[0] + u.gradient * u.gradient;
  return {u.weights - rate * u.gradient / (sqrt(squares) + n.float_attr("epsilon", 1e-6F)), squares};
}

Vals adam(const Import& n, const Update& u) {
  const double alpha = n.float_attr("alpha", 0.9F);
  const double beta = n.float_attr("beta", 0.999F);
  const Val correction = sqrt(1 - apply(Math::kPow, beta, u.step)) / (1 - apply(Math::kPow, alpha, u.step));
  const Val rate = cast(u.rate * where(u.step > 0, correction, 1), u.weights.dtype());
  const Val mean = u.state[0] * alpha + u.gradient * (1 - alpha);
  const Val squares = u.state[1] * beta + u.gradient * u.gradient * (1 - beta);
  const Val moved = u.weights - rate * (mean / (sqrt(squares) + n.float_attr("epsilon", 1e-6F)));
  return {moved * (1.0 - n.float_attr("norm_coefficient_post", 0.0F)), mean, squares};
}

template <Vals (*kUpdate)(const Import&, const Update&), size_t kStates>
Vals optimizer(Import& n) {
  constexpr size_t kLists = kStates + 2;
  require(n.input_count() > 2 && (n.input_count() - 2) % kLists == 0,
          "expected a rate, a step and {} inputs for each weight, got {} inputs", kLists, n.input_count());
  const size_t count = (n.input_count() - 2) / kLists;
  Vals outputs(count * (kStates + 1));
  for (size_t i = 0; i < count; ++i) {
    const auto item = [&](size_t list) { return n.input(2 + list * count + i); };
    Update update{cast(n.input(0), DType::kFloat64), cast(n.input(1), DType::kFloat64), item(0),
                  item(1) + item(0) * n.float_attr("norm_coefficient", 0.0F)};
    for (size_t list = 2; list < kLists; ++list) update.state.push_back(item(list));
    const Vals results = kUpdate(n, update);
    for (size_t list = 0; list < results.size(); ++list) outputs[list * count + i] = results[list];
  }
  return outputs;
}

}  // namespace

Family optimizer_family() {
  return {kTrainingDomain,
          {{"Momentum", optimizer<momentum, 1>},
           {"Adagrad", optimizer<adagrad, 1>},
           {"Adam", optimizer<adam, 2>}}};
}

}  // namespace sardonyx::onnx
