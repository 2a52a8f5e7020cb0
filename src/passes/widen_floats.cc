#include <algorithm>
#include <unordered_map>

#include "base/narrow_float.h"
#include "ops/elementwise.h"
#include "passes/passes.h"

namespace sardonyx {
namespace {

bool is_narrow(const Var* var) {
  return var != nullptr && var->type.is_ranked_tensor() && is_narrow_float(var->type.dtype);
}

/// Whether the last bits of an input can change the result by a whole step. Such a node gets the rounded
/// value that the model promises it.
bool is_discontinuous(const Node& node) {
  const MathOp* math = math_of(node.output());
  if (math == nullptr) return false;
  const Math fn = math->fn;
  return is_comparison(fn) || fn == Math::kFloor || fn == Math::kCeil || fn == Math::kRound ||
         fn == Math::kSign || fn == Math::kMod || fn == Math::kFmod;
}

/// Rebuilds each node on float32 twins of its narrow inputs, and narrows its results again for the nodes that
/// are left as they are. A narrowing that nothing reads then goes.
class Widener {
 public:
  Widener(Graph& graph, FunctionRef<bool(const Node&, size_t)> takes_narrow)
      : graph_(graph), takes_narrow_(takes_narrow) {}

  void visit(Node& node) {
    if (!wants_widening(node)) return;
    Builder builder(graph_, &node);
    Vals inputs = builder.vals(node.inputs());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (widens(node, i))
        inputs[i] = is_discontinuous(node) ? cast(inputs[i], DType::kFloat32) : twin(inputs[i]);
    }
    const Vals results = builder.add_all(node, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      Var* old = node.output(i);
      const Val narrowed = cast(results[i], old->type.dtype);
      if (narrowed.var() != results[i].var()) twins_[narrowed.var()] = {results[i].var(), true};
      graph_.replace(old, narrowed.var());
    }
  }

 private:
  struct Twin {
    Var* var;
    bool came_first;  // the narrow form is made from it
  };

  bool widens(const Node& node, size_t input) const {
    return is_narrow(node.input(input)) && !takes_narrow_(node, input);
  }

  bool came_wide(const Var* var) const {
    const auto twin = twins_.find(var);
    return twin != twins_.end() && twin->second.came_first;
  }

  bool wants_widening(const Node& node) const {
    bool any = false;
    for (size_t i = 0; i < node.inputs().size(); ++i) any |= widens(node, i);
    const OpDef& def = node.op.def();
    const MathOp* math = math_of(node.output());
    if (!any || def.dynamic || def.reads_only_shapes || (math != nullptr && math->fn == Math::kBitCast))
      return false;
    // A cast to anything but a wider float must see the rounded value: it may truncate, or print it.
    if (math != nullptr && math->fn == Math::kCast)
      return math->to == DType::kFloat32 && came_wide(node.input(0));
    return !def.moves_only || std::ranges::all_of(node.inputs(), [&](const Var* var) {
      return !is_narrow(var) || came_wide(var);
    });
  }

  Val twin(Val narrow) {
    const auto known = twins_.find(narrow.var());
    if (known != twins_.end() && !is_erased(known->second.var))
      return narrow.builder().val(known->second.var);
    const Val wide = cast(narrow, DType::kFloat32);
    twins_[narrow.var()] = {wide.var(), false};
    return wide;
  }

  static bool is_erased(const Var* var) { return var->producer() != nullptr && var->producer()->erased(); }

  Graph& graph_;
  FunctionRef<bool(const Node&, size_t)> takes_narrow_;
  std::unordered_map<const Var*, Twin> twins_;
};

}  // namespace

void widen_floats(Graph& graph, FunctionRef<bool(const Node&, size_t input)> takes_narrow) {
  Widener widener(graph, takes_narrow);
  for (Node* node : graph.nodes()) {
    if (!node->erased()) widener.visit(*node);
  }
  // A cast of the model's own to float32 now finds float32.
  for (Node* node : graph.nodes()) {
    const MathOp* math = node->erased() ? nullptr : math_of(node->output());
    if (math != nullptr && math->fn == Math::kCast && math->to == DType::kFloat32 &&
        node->input(0)->type.dtype == math->to) {
      graph.replace(node->output(), node->input(0));
    }
  }
  graph.prune();
}

}  // namespace sardonyx
