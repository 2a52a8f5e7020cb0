#include <algorithm>

#include "cuda/codegen/code.h"
#include "cuda/ops/primitives.h"
#include "cuda/passes/passes.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace sardonyx::cuda {
namespace {

/// A constant, or projections' weights that have been joined and not yet folded.
bool is_fixed(const Var& var) {
  return var.constant != nullptr || (produced_by<Concat>(&var) != nullptr &&
                                     std::ranges::all_of(var.producer()->inputs(), [](const Var* part) {
                                       return part->constant != nullptr;
                                     }));
}

Val plus(Val x, Val bias) { return bias ? x + bias : x; }

/// The weights, with a scale for each output channel multiplied in.
Val scaled(Val weights, Val scale, bool transposed, int64_t groups) {
  if (!scale) return weights;
  const Val factors = transposed ? reshape(scale, {groups, 1, -1, 1}) : reshape(scale, {-1, 1});
  const Val rows = transposed ? reshape(weights, {groups, size_of(weights, 0) / static_cast<double>(groups),
                                                  size_of(weights, 1), -1})
                              : flatten(weights, 1, weights.rank());
  return reshape(rows * factors, {shape_of(weights)});
}

void make_plain(Window& window, int axis) {
  window.strides[axis] = window.dilations[axis] = 1;
  window.pads[axis] = window.pads[window.rank() + axis] = 0;
}

/// The tensor cores take channels by the eight. So each row of the window becomes the channels of one pixel,
/// which leaves a convolution down the columns; and if it is small or does not overlap the next, the whole
/// window does.
Val convolve_unfolded(Val x, Val weights, const Window& window) {
  const Shape shape = to_shape(weights.dims());
  const int rank = window.rank();
  Unfold unfold{window, Shape(std::span(shape).subspan(1, rank)), shape.back()};
  Window rest = window;
  Shape taps(unfold.taps.size(), 1);
  const bool by_rows = rank == 2 && unfold.unfolded_channels() > 64 && window.strides[0] < unfold.taps[0];
  for (int axis = 0; axis < rank; ++axis) make_plain(by_rows && axis == 0 ? unfold.window : rest, axis);
  if (by_rows) std::swap(taps[0], unfold.taps[0]);

  Builder& builder = x.builder();
  if (const auto* transpose = produced_by<Transpose>(x.var())) {
    unfold.planar = transpose->permutation == (rank == 2 ? Axes{0, 2, 3, 1} : Axes{0, 2, 1});
    if (unfold.planar) x = builder.val(x.var()->producer()->input(0));
  }
  const int64_t used = element_count(unfold.taps) * unfold.channels;
  weights = reshape(weights, {shape[0], builder.ints(taps), used});
  if (used < unfold.unfolded_channels()) weights = pad(weights, -1, 0, unfold.unfolded_channels() - used);
  return builder.add(PackedConv{Conv{rest}}, {builder.add(unfold, {x}), weights});
}

Val pack_conv(const Node& node, const Vals& in, bool halves) {
  const auto* conv = node.op.as<Conv>();
  const int64_t groups = conv != nullptr ? conv->groups : node.op.attrs<ConvTranspose>().groups;
  const Val x = in[0];
  const Val weights = scaled(in[1], in[3], conv == nullptr, groups);
  if (conv != nullptr && groups > 1 && weights.dim(0) == groups && weights.dim(1) == 1) {
    return x.builder().add(PackedConv{node.op, true}, {x, move_axis(squeeze(weights, {1}), 0, -1)});
  }
  if (conv != nullptr && halves && groups == 1 && conv->window.rank() <= 2 && in[1].is_constant() &&
      in[1].var()->constant->size() > 0 && in[1].dim(1).value() % 8 != 0) {
    return convolve_unfolded(x, channels_last(weights), conv->window);
  }
  return x.builder().add(PackedConv{node.op}, {x, channels_last(weights)});
}

/// Absent if the node stays as it is.
Val rewrite(const Node& node, const Vals& in, const Options& options) {
  if (node.op.is<Conv>() || node.op.is<ConvTranspose>())
    return plus(pack_conv(node, in, runs_on_halves(node, options)), in[2]);
  if (const auto* norm = node.op.as<LayerNorm>(); norm != nullptr && (in[1] || in[2])) {
    const Val plain = in[0].builder().add(*norm, {in[0]});
    return plus(in[1] ? plain * in[1] : plain, in[2]);
  }
  if (const auto* product = node.op.as<MatMul>(); product != nullptr && !product->transpose_b &&
                                                  in[1].rank() == 2 && runs_on_halves(node, options) &&
                                                  is_fixed(*in[1].var())) {
    return in[0].builder().add(MatMul{product->transpose_a, true}, {in[0], transpose(in[1], {1, 0})});
  }
  return {};
}

}  // namespace

void pack_weights(Graph& graph, const Options& options) {
  constexpr int kMostAxes = 8;
  const Placement placement(graph);
  for (Node* node : graph.nodes()) {
    const Var* x = node->input(0);
    if (node->erased() || x == nullptr || !is_computable(x->type.dtype) || x->type.rank() > kMostAxes ||
        placement.is_shape_arithmetic(*node)) {
      continue;
    }
    Builder builder(graph, node);
    Vals inputs = builder.vals(node->inputs());
    inputs.resize(4);
    if (const Val packed = rewrite(*node, inputs, options)) graph.replace(node->output(), packed.var());
  }
}

}  // namespace sardonyx::cuda
