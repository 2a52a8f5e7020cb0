#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "passes/passes.h"

namespace sardonyx {
namespace {

// Nodes with the same inputs and primitive share a bucket whatever their attributes. Looking at only this
// many of them keeps the pass linear.
constexpr int kMostCompared = 32;

size_t mix(size_t hash, size_t value) { return (hash ^ value) * 0x9E3779B97F4A7C15; }

std::string_view bytes_of(const Var& var) {
  const Tensor& tensor = var.constant->tensor();
  return {static_cast<const char*>(tensor.data()), tensor.byte_size()};
}

/// Finds what was seen before and equals a newcomer, or else remembers the newcomer.
template <class T>
class Seen {
 public:
  template <class Equal>
  T* first_like(T* item, size_t hash, Equal equal) {
    auto [candidate, end] = items_.equal_range(hash);
    for (int compared = 0; candidate != end && compared < kMostCompared; ++candidate, ++compared) {
      if (equal(*candidate->second)) return candidate->second;
    }
    items_.emplace(hash, item);
    return item;
  }

 private:
  std::unordered_multimap<size_t, T*> items_;
};

void merge_constants(Graph& graph, const Node& node, Seen<Var>& seen) {
  for (Var* var : node.inputs()) {
    if (var == nullptr || var->constant == nullptr || var->constant->size() > kMostContents ||
        var->type.dtype == DType::kString) {
      continue;
    }
    const size_t hash = mix(std::hash<std::string_view>()(bytes_of(*var)), var->type.dims.size());
    graph.replace(var, seen.first_like(var, hash, [&](const Var& other) {
      return other.type == var->type && bytes_of(other) == bytes_of(*var);
    }));
  }
}

}  // namespace

void merge_duplicates(Graph& graph) {
  Seen<Var> constants;
  Seen<Node> nodes;
  for (Node* node : graph.nodes()) {
    if (node->erased()) continue;
    merge_constants(graph, *node, constants);
    if (node->op.def().random || !node->bodies.empty()) continue;

    size_t hash = std::hash<const OpDef*>()(&node->op.def());
    for (const Var* input : node->inputs()) hash = mix(hash, input != nullptr ? input->id() : SIZE_MAX);
    const Node* first = nodes.first_like(node, hash, [&](const Node& other) {
      return !other.erased() && other.op == node->op && other.epilogue == node->epilogue &&
             std::ranges::equal(other.inputs(), node->inputs());
    });
    for (size_t i = 0; i < node->outputs().size(); ++i) graph.replace(node->output(i), first->output(i));
  }
}

}  // namespace sardonyx
