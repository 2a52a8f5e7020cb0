// Exporters compute each Reshape's target from the Shape of the tensor beside it, through Gather, Unsqueeze
// and Concat. The symbolic contents say what such a chain gives, so one Sizes node on the model's inputs can
// take its place, and the same one for every layer.

#include <map>

#include "ops/shape.h"
#include "passes/passes.h"

namespace sardonyx {
namespace {

class SizeSources {
 public:
  void note(Var* var) {
    if (!var->type.is_ranked_tensor()) return;
    for (int axis = 0; axis < var->type.rank(); ++axis) {
      if (!var->type.dims[axis].known()) first_.try_emplace(var->type.dims[axis], Source{var, axis});
    }
  }

  /// A Sizes node for the contents, if each is a number or the size of a tensor noted so far.
  bool express(const Dims& contents, Sizes& sizes, std::vector<Var*>& inputs) const {
    for (const Dim& element : contents) {
      if (element.known()) {
        sizes.picks.push_back({-1, element.value()});
        continue;
      }
      const auto source = first_.find(element);
      if (source == first_.end() || is_gone(source->second.var)) return false;
      size_t input = 0;
      while (input < inputs.size() && inputs[input] != source->second.var) ++input;
      if (input == inputs.size()) inputs.push_back(source->second.var);
      sizes.picks.push_back({static_cast<int>(input), source->second.axis});
    }
    return true;
  }

 private:
  struct Source {
    Var* var;
    int axis;
  };
  struct Order {
    bool operator()(const Dim& a, const Dim& b) const { return compare(a, b) < 0; }
  };

  static bool is_gone(const Var* var) { return var->producer() != nullptr && var->producer()->erased(); }

  std::map<Dim, Source, Order> first_;
};

}  // namespace

void trace_sizes(Graph& graph) {
  SizeSources sources;
  for (Var* input : graph.inputs()) sources.note(input);
  for (Node* node : graph.nodes()) {
    if (node->erased()) continue;
    Var* result = node->output();
    Sizes sizes{.scalar = result->type.dims.empty(), .dtype = result->type.dtype};
    std::vector<Var*> inputs;
    if (node->outputs().size() == 1 && result->contents && result->type.rank() <= 1 &&
        sources.express(*result->contents, sizes, inputs)) {
      const Sizes* same = node->op.as<Sizes>();
      if (same != nullptr && *same == sizes &&
          std::vector(node->inputs().begin(), node->inputs().end()) == inputs)
        continue;
      Builder builder(graph, node);
      graph.replace(result, builder.add(std::move(sizes), builder.vals(inputs)).var());
    } else {
      for (Var* output : node->outputs()) sources.note(output);
    }
  }
}

}  // namespace sardonyx
