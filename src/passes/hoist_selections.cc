// A classifier reads one token of its last layer, and a decoder one row of its logits. Such a Gather or Slice
// moves up through the row-wise nodes that nothing else needs, which then compute only those rows:
//
//   gather(norm(x @ w + r), 0)  ->  norm(gather(x, 0) @ w + gather(r, 0))

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/dead_work.h"
#include "passes/row_wise.h"

namespace sardonyx {
namespace {

/// The axis that a node picks constant rows from, if that leaves fewer.
std::optional<int> selected_axis(const Node& node) {
  if (const auto* slice = node.op.as<Slice>()) {
    if (slice->axes.size() == 1 && node.input(1)->constant && node.input(2)->constant) return slice->axes[0];
  } else if (const auto* gather = node.op.as<Gather>()) {
    const Var& indices = *node.input(1);
    if (indices.constant == nullptr || indices.type.rank() > 1) return std::nullopt;
    const Dim& rows = node.input(0)->type.dims[gather->axis];
    if (indices.constant->size() < (rows.known() ? rows.value() : 2)) return gather->axis;
  }
  return std::nullopt;
}

/// The selection on another tensor, keeping the axis.
Val select(const Node& selection, Val x, int axis) {
  Builder& builder = x.builder();
  Vals inputs = builder.vals(selection.inputs());
  if (selection.op.is<Gather>()) return gather(x, with_rank(inputs[1], 1), axis);
  inputs[0] = x;
  return builder.add(Slice{{axis}, selection.op.attrs<Slice>().steps}, inputs);
}

/// The nodes whose results reach the outputs only through the selection, with their inputs' row axes.
class Region {
 public:
  Region(Node& selection, int axis, const std::unordered_map<const Node*, size_t>& positions)
      : selection_(selection), axis_(axis) {
    Axes own(selection.inputs().size(), kWholeInput);
    own[0] = axis;
    // Latest first, so that all of a node's readers have been decided before it is.
    std::map<size_t, Node*, std::greater<>> pending;
    const auto admit = [&](Node& node, const Axes& axes) {
      axes_[&node] = axes;
      for (size_t i = 0; i < axes.size(); ++i) {
        if (axes[i] == kWholeInput) continue;
        const auto producer = positions.find(node.input(i)->producer());
        if (producer != positions.end()) pending[producer->second] = node.input(i)->producer();
      }
    };
    admit(selection, own);
    while (!pending.empty()) {
      Node* node = pending.extract(pending.begin()).mapped();
      const int wanted = wanted_axis(*node->output());
      const std::optional<Axes> axes = wanted != kWholeInput ? row_axes(*node, wanted) : std::nullopt;
      if (!axes) continue;
      admit(*node, *axes);
      members_.push_back(node);
    }
    std::ranges::reverse(members_);
  }

  /// Elsewhere the copies of the selected rows would cost what was saved.
  bool saves_products() const {
    return std::ranges::any_of(members_, [](const Node* node) { return node->op.is<MatMul>(); });
  }

  void rebuild(Graph& graph) const {
    Builder builder(graph, &selection_);
    std::unordered_map<const Var*, Val> selected;
    for (const Node* node : members_) {
      Vals inputs = builder.vals(node->inputs());
      const Axes& axes = axes_.at(node);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (axes[i] == kWholeInput) continue;
        const auto inside = selected.find(node->input(i));
        inputs[i] = inside != selected.end() ? inside->second : select(selection_, inputs[i], axes[i]);
      }
      selected[node->output()] = builder.add_all(*node, inputs).front();
    }
    const Val result = selected.at(selection_.input(0));
    const bool drops_axis = result.rank() != selection_.output()->type.rank();
    graph.replace(selection_.output(), (drops_axis ? squeeze(result, {axis_}) : result).var());
  }

 private:
  /// The one axis along which all readers take the selected rows, or kWholeInput.
  int wanted_axis(const Var& var) const {
    std::optional<int> wanted;
    for (const Use& use : var.uses()) {
      const auto reader = axes_.find(use.node);
      if (reader == axes_.end() || wanted.value_or(reader->second[use.index]) != reader->second[use.index])
        return kWholeInput;
      wanted = reader->second[use.index];
    }
    return wanted.value_or(kWholeInput);
  }

  Node& selection_;
  int axis_;
  std::unordered_map<const Node*, Axes> axes_;
  std::vector<Node*> members_;
};

}  // namespace

void hoist_selections(Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  std::unordered_map<const Node*, size_t> positions;
  for (const Node* node : nodes) {
    const std::optional<int> axis = selected_axis(*node);
    // A selection bounds the regions below it, so that each node is looked at once.
    if (!axis) positions.emplace(node, positions.size());
  }
  for (Node* node : nodes) {
    const std::optional<int> axis = node->erased() ? std::nullopt : selected_axis(*node);
    if (!axis || node->input(0)->uses().size() != 1) continue;
    const Region region(*node, *axis, positions);
    if (region.saves_products()) region.rebuild(graph);
  }
}

}  // namespace sardonyx
