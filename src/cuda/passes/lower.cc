#include <algorithm>
#include <unordered_set>

#include "cuda/ops/operator.h"
#include "cuda/passes/passes.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "passes/passes.h"
#include "passes/quantization.h"
#include "runtime/schedule.h"

namespace sardonyx::cuda {
namespace {

/// A model's own halves stay halves on the GPU. The exception, by default, is attention that is spelled out:
/// rounding its scores and weights would cost more than the last bit.
void widen_where_needed(Graph& graph, const Options& options) {
  std::unordered_set<const Node*> precise;
  const std::vector<Node*> nodes = graph.nodes();
  for (auto at = nodes.rbegin(); !options.fast && at != nodes.rend(); ++at) {
    const Node& node = **at;
    const auto is_precise = [&](const Use& use) { return precise.contains(use.node); };
    const bool passes_on = node.op.is<Elementwise>() || node.op.def().moves_only;
    if (node.op.is<Softmax>() || (node.op.is<MatMul>() && node.input(1)->type.rank() > 2) ||
        (passes_on && std::ranges::all_of(node.output()->uses(), is_precise))) {
      precise.insert(&node);
    }
  }
  const Placement placement(graph);
  widen_floats(graph,
               [&](const Node& node, size_t) { return placement.on_gpu(node) && !precise.contains(&node); });
}

}  // namespace

Placement::Placement(const Graph& graph) : shape_arithmetic_(find_shape_arithmetic(graph)) {}

bool Placement::is_shape_arithmetic(const Node& node) const {
  const size_t id = node.output()->id();
  return id < shape_arithmetic_.size() && shape_arithmetic_[id];
}

bool Placement::on_gpu(const Node& node) const { return is_supported(node) && !is_shape_arithmetic(node); }

bool runs_on_halves(const Node& node, const Options& options) {
  const DType dtype = node.input(0)->type.dtype;
  return is_half(dtype) || (options.fast && dtype == DType::kFloat32);
}

void lower(Graph& graph, const Engine& engine, bool optimize) {
  const Options& options = engine.options;
  expand_quantizers(graph, [](const Node&) { return false; });
  fold_constants(graph);
  if (optimize && project_before_transposing(graph)) simplify(graph);
  if (optimize) join_projections(graph);
  lower_attention(graph, engine);
  pack_weights(graph, options);
  widen_where_needed(graph, options);
  fold_constants(graph);
  if (optimize) {
    const Placement placement(graph);
    const auto on_gpu = [&](const Node& node) { return placement.on_gpu(node); };
    fuse_elementwise(
        graph, [&](const Node& node) { return on_gpu(node) && find_operator(node.op)->takes_epilogue; },
        on_gpu);
  }
  if (options.fast) {
    narrow_storage(graph);
    fold_constants(graph);
  }
}

}  // namespace sardonyx::cuda
