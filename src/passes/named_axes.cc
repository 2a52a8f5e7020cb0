#include "passes/named_axes.h"

#include <map>

#include "ir/infer.h"

namespace sardonyx {

NamedAxesAssumed::NamedAxesAssumed(Graph& graph) {
  std::map<std::string, Dim> by_name;
  for (Var* input : graph.inputs()) {
    proved_.emplace_back(input, *input);
    for (Dim& dim : input->type.dims) {
      if (const std::string name = to_string(dim); name != "?")
        dim = by_name.try_emplace(name, dim).first->second;
    }
  }
  try {
    for (const Node* node : graph.nodes()) {
      std::vector<Facts> outputs =
          infer(*node, std::vector<const Facts*>(node->inputs().begin(), node->inputs().end()));
      for (size_t i = 0; i < outputs.size(); ++i) {
        Facts& facts = *node->output(i);
        proved_.emplace_back(node->output(i), std::exchange(facts, std::move(outputs[i])));
      }
    }
  } catch (const Error&) {
    restore();  // the model cannot run if its names are true
  }
}

void NamedAxesAssumed::restore() {
  for (auto& [var, facts] : proved_) static_cast<Facts&>(*var) = std::move(facts);
  proved_.clear();
}

}  // namespace sardonyx
