#include <algorithm>

#include "ir/builder.h"
#include "passes/passes.h"

namespace sardonyx {
namespace {

/// A few bytes of model can ask for any amount of memory. Past these limits the node runs with the model.
class Budget {
 public:
  bool allows(const Node& node) {
    constexpr double kWidestGrowth = 8;  // 4-bit weights to float32
    const double produced = bytes_of(node.outputs());
    const double excess = produced - kWidestGrowth * bytes_of(node.inputs());
    if (excess > spare_bytes_) return false;
    spare_bytes_ -= std::max(excess, 0.0);
    return true;
  }

 private:
  /// A size that depends on the data counts as nothing.
  static double bytes_of(std::span<Var* const> vars) {
    double bytes = 0;
    for (const Var* var : vars) {
      if (var == nullptr) continue;
      bytes += static_cast<double>(var->type.known_size().value_or(0)) *
               static_cast<double>(element_size(var->type.dtype));
    }
    return bytes;
  }

  double spare_bytes_ = 0x1p30;
};

}  // namespace

void fold_constants(Graph& graph) {
  const auto is_constant = [](const Var* var) { return var == nullptr || var->constant != nullptr; };
  Budget budget;
  for (Node* node : graph.nodes()) {
    if (node->erased() || !std::ranges::all_of(node->inputs(), is_constant) || !budget.allows(*node))
      continue;
    auto outputs = fold(graph, *node, node->inputs());
    for (size_t i = 0; i < outputs.size(); ++i)
      graph.replace(node->output(i), graph.add_constant(std::move(outputs[i])));
    // Letting go at once keeps a model's weights from being in memory twice.
    for (Var* input : node->inputs()) {
      if (input != nullptr && input->uses().empty()) input->constant = nullptr;
    }
  }
}

}  // namespace sardonyx
