#include "ir/verify.h"

#include <algorithm>

#include "ir/infer.h"

namespace sardonyx {

bool may_match(const Type& a, const Type& b) {
  if (a.kind == Type::Kind::kUnknown || b.kind == Type::Kind::kUnknown) return true;
  if (a.kind != b.kind || a.dtype != b.dtype) return false;
  return !a.ranked || !b.ranked || std::ranges::equal(a.dims, b.dims, may_equal);
}

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.var_count());
  for (const Var* input : graph.inputs()) defined[input->id()] = true;
  const auto is_defined = [&](const Var* var) {
    return var == nullptr || var->constant || defined[var->id()];
  };

  for (const Node* node : graph.nodes()) {
    ensure(std::ranges::all_of(node->inputs(), is_defined), "a node's inputs are defined before it");
    const std::vector<Facts> outputs =
        infer(*node, std::vector<const Facts*>(node->inputs().begin(), node->inputs().end()));
    ensure(outputs.size() == node->outputs().size(), "a node has the outputs that its shape rule gives");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Var* output = node->output(i);
      ensure(may_match(outputs[i].type, output->type), "a node's outputs have the types that its rule gives");
      for (const Use& use : output->uses()) {
        ensure(!use.node->erased() && use.node->input(use.index) == output, "a Var's uses are current");
      }
      defined[output->id()] = true;
    }
    for (const auto& body : node->bodies) verify(*body);
  }
  ensure(std::ranges::all_of(graph.outputs(), is_defined), "a graph's outputs are defined");
}

}  // namespace sardonyx
