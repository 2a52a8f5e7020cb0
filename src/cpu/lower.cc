#include "cpu/lower.h"

#include "cpu/image/passes.h"
#include "cpu/image/planar_pool.h"
#include "cpu/integer/quantize.h"
#include "cpu/matmul.h"
#include "cpu/rotate_pairs.h"
#include "ops/block_matmul.h"
#include "ops/indexing.h"
#include "passes/dead_work.h"
#include "passes/passes.h"
#include "passes/quantization.h"

namespace sardonyx::cpu {
namespace {

/// A scatter without a reduction only moves elements, and can then update a narrow cache in place.
bool only_replaces(const Op& op) {
  if (const auto* scatter = op.as<ScatterND>()) return scatter->reduction == Reduction::kReplace;
  return op.is<ScatterElements>() && op.attrs<ScatterElements>().reduction == Reduction::kReplace;
}

/// They make primitives that only the CPU has, and that no later pass needs to see through.
const Rules& own_rules() {
  static const Rules rules = [] {
    Rules all = rotation_rules();
    all.push_back(planar_pool_rule());
    return all;
  }();
  return rules;
}

}  // namespace

void lower(Graph& graph, bool optimize, FunctionRef<bool(const Node&)> accepts_epilogue) {
  if (optimize) use_integer_products(graph);
  expand_quantizers(graph, &has_quantize_kernel);
  widen_floats(graph, [](const Node& node, size_t input) {
    return matmul_takes_narrow(node, input) || (node.op.is<BlockMatMul>() && input != BlockMatMul::kRows) ||
           only_replaces(node.op);
  });
  if (!optimize) return;
  fold_constants(graph);
  skip_padded_rows(graph);
  choose_conv_precision(graph);
  apply_rules(graph, own_rules());
  fuse_elementwise(graph, accepts_epilogue);
  chain_convs(graph);
  fuse_reductions(graph);
}

}  // namespace sardonyx::cpu
