#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "passes/passes.h"

namespace sardonyx {

void fuse_reductions(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->erased() || !node->op.is<Reduce>() || !node->epilogue.empty()) continue;
    const Var* terms = node->input(0);
    const Node* source = terms->producer();
    if (source == nullptr || terms->uses().size() != 1 || terms->contents) continue;
    if (!source->op.is<Elementwise>() && !source->op.is<Map>()) continue;

    const std::vector<Var*> inputs(source->inputs().begin(), source->inputs().end());
    Operation fused{.op = MapReduce{chain_of(source->op, terms->type.dtype), node->op.attrs<Reduce>()},
                    .origin = source->origin};
    const Node* added = graph.insert(node, std::move(fused), inputs, {Facts{.type = node->output()->type}});
    graph.replace(node->output(), added->output());
  }
}

}  // namespace sardonyx
