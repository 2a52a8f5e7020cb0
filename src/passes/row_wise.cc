#include "passes/row_wise.h"

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace sardonyx {
namespace {

std::optional<Axes> broadcast_axes(const Node& node, int axis) {
  const Type& result = node.output()->type;
  Axes axes;
  for (const Var* input : node.inputs()) {
    const int own = axis - (result.rank() - input->type.rank());
    if (own >= 0 && input->type.dims[own] == result.dims[axis]) {
      axes.push_back(own);
    } else if (own < 0 || input->type.dims[own] == 1) {
      axes.push_back(kWholeInput);
    } else {
      return std::nullopt;  // only a run can tell whether it is broadcast
    }
  }
  return axes;
}

bool maps_rows_of_first_input(const Node& node, int axis) {
  const bool is_last = axis == node.output()->type.rank() - 1;
  if (const auto* product = node.op.as<MatMul>())
    return !is_last && !product->transpose_a && node.input(1)->type.rank() == 2;
  if (const auto* softmax = node.op.as<Softmax>()) return axis != softmax->axis;
  if (const auto* reduce = node.op.as<Reduce>()) return !contains(reduce->axes, axis);
  if (const auto* slice = node.op.as<Slice>()) return !contains(slice->axes, axis);
  return node.op.is<LayerNorm>() && !is_last;
}

}  // namespace

std::optional<Axes> row_axes(const Node& node, int axis) {
  if (node.outputs().size() != 1 || !node.epilogue.empty() || axis >= node.output()->type.rank())
    return std::nullopt;
  if (node.op.is<Elementwise>()) return broadcast_axes(node, axis);
  if (!maps_rows_of_first_input(node, axis)) return std::nullopt;
  Axes axes(node.inputs().size(), kWholeInput);
  axes[0] = axis;
  return axes;
}

}  // namespace sardonyx
