// A recurrent layer is differentiated as the Loop that it stands for.

#include "ops/recurrent.h"

#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/gradients/rules.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace sardonyx {
namespace {

/// One direction's share of a Recurrent node's inputs, by their positions. States are [batch, size].
using Layer = std::array<Val, Recurrent::kResetBias + 1>;

/// The next hidden state and, for an LSTM, the next cell state.
Vals next_state(const Recurrent& attrs, const CellMath& cell, const Layer& in, Val projected) {
  const Val hidden = in[Recurrent::kHidden];
  const Val weights = in[Recurrent::kWeights];
  const Val size = size_of(weights, 1);
  const auto gate = [&](Val all, int index, int axis = -1) {
    return slice(all, axis, size * index, size * (index + 1));
  };
  const auto times = [](Val x, Val matrix) {
    return x.builder().add(MatMul{.transpose_b = true}, {x, matrix});
  };

  if (attrs.cell == Recurrent::Cell::kSimple) return {cell.gate(projected + times(hidden, weights))};
  if (attrs.cell == Recurrent::Cell::kGru) {
    const auto sum = [&](int index) {
      return gate(projected, index) + times(hidden, gate(weights, index, 0));
    };
    const Val reset = cell.gate(sum(1));
    Val recalled = times(attrs.resets_product ? hidden : reset * hidden, gate(weights, 2, 0));
    if (in[Recurrent::kResetBias]) recalled = recalled + in[Recurrent::kResetBias];
    return {cell.gru_hidden(sum(0), gate(projected, 2) + (attrs.resets_product ? reset * recalled : recalled),
                            hidden)};
  }
  const Val sums = projected + times(hidden, weights);
  const auto peeping = [&](int index, Val state) {
    const Val peepholes = in[Recurrent::kPeepholes];
    return peepholes ? gate(sums, index) + gate(peepholes, index) * state : gate(sums, index);
  };
  const Val before = in[Recurrent::kCell];
  const Val after = cell.lstm_cell(peeping(0, before), peeping(2, before), gate(sums, 3), before);
  return {cell.lstm_hidden(peeping(1, after), after), after};
}

/// The last states, then every step's hidden state.
Vals as_loop(const Recurrent& attrs, size_t direction, const Layer& outer) {
  Builder& builder = outer[Recurrent::kProjected].builder();
  auto graph = std::make_shared<Graph>(builder.graph().evaluator());
  Builder body(*graph);
  body.set_origin(builder.origin());
  const Val iteration = body.input(Type::tensor(DType::kInt64, {}));
  Vals arguments = {shape_of(outer[Recurrent::kProjected], {0}), Val()};
  Layer in;
  for (const size_t i : {Recurrent::kHidden, Recurrent::kCell, Recurrent::kProjected, Recurrent::kWeights,
                         Recurrent::kLengths, Recurrent::kPeepholes, Recurrent::kResetBias}) {
    if (!outer.at(i)) continue;
    in.at(i) = body.input(outer.at(i).type());
    arguments.push_back(outer.at(i));
  }

  const bool backward = attrs.directions[direction].backward;
  const Val step = backward ? size_of(in[Recurrent::kProjected], 0) - 1 - iteration : iteration;
  Vals states = next_state(attrs, CellMath(attrs, direction), in, gather(in[Recurrent::kProjected], step, 0));
  Val shown = states.front();
  if (const Val lengths = in[Recurrent::kLengths]) {
    const Val inside = step < lengths;
    shown = where(inside, shown, 0);
    for (size_t i = 0; i < states.size(); ++i)
      states[i] = where(inside, states[i], in.at(Recurrent::kHidden + i));
  }
  graph->add_output(body.scalar(DType::kBool, 1).var());
  for (const Val& state : states) graph->add_output(state.var());
  graph->add_output(shown.var());

  Type state = outer[Recurrent::kHidden].type();
  Loop loop{.collections = {{.reversed = backward, .dtype = state.dtype, .shape = {0, 0}}},
            .outputs = {states.size(), state}};
  state.dims.insert(state.dims.begin(), outer[Recurrent::kProjected].dim(0));
  loop.outputs.push_back(state);
  return builder.add_all({.op = loop, .bodies = {graph}}, arguments);
}

Layer layer_of(const Grad& g, int direction) {
  Builder& b = g.builder();
  Layer layer;
  for (size_t i = Recurrent::kWeights; i < layer.size(); ++i) {
    if (g.in(i) && i != Recurrent::kLengths) layer.at(i) = gather(g.in(i), b.integer(direction), 0);
  }
  const Val projected = g.in(Recurrent::kProjected);
  const Val width = size_of(layer[Recurrent::kWeights], 0);
  layer[Recurrent::kProjected] = slice(projected, 2, width * direction, width * (direction + 1));
  if (g.in(Recurrent::kLengths))
    layer[Recurrent::kLengths] = unsqueeze(cast(g.in(Recurrent::kLengths), DType::kInt64), {1});
  const Val zeros =
      expand(b.scalar(projected.dtype(), 0), {size_of(projected, 1), size_of(layer[Recurrent::kWeights], 1)});
  for (size_t i = Recurrent::kHidden; i + 1 < Recurrent::kHidden + g.node().outputs().size(); ++i) {
    layer.at(i) = layer.at(i) ? reshape(layer.at(i), {shape_of(zeros)}) : zeros;
  }
  return layer;
}

}  // namespace

void recurrent_gradient(Grad& g) {
  const auto& attrs = g.attrs<Recurrent>();
  g.through([&] {
    std::vector<Vals> parts(g.node().outputs().size());
    for (size_t direction = 0; direction < attrs.directions.size(); ++direction) {
      const Layer layer = layer_of(g, static_cast<int>(direction));
      const Vals results = as_loop(attrs, direction, layer);
      parts[0].push_back(unsqueeze(results.back(), {2}));
      for (size_t i = 1; i < parts.size(); ++i) {
        const Val lengths = layer[Recurrent::kLengths];
        parts[i].push_back(unsqueeze(lengths ? where(lengths > 0, results[i - 1], 0) : results[i - 1], {0}));
      }
    }
    Vals outputs;
    for (const Vals& part : parts) outputs.push_back(concat(part, outputs.empty() ? 2 : 0));
    return outputs;
  });
}

}  // namespace sardonyx
