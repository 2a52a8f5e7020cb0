// Walking up from the outputs, each elementwise node takes in the elementwise nodes that only it needs. The
// group becomes the epilogue of a node that feeds it alone, or else a Map.

#include <algorithm>

#include "ops/elementwise.h"
#include "passes/passes.h"

namespace sardonyx {
namespace {

constexpr size_t kMostInstructions = 16;
constexpr size_t kMostInputs = 8;

/// Strings and shape arithmetic gain nothing, and the runtime must still see through the second.
bool is_fusable(const Node* node) {
  if (node == nullptr || !node->op.is<Elementwise>() || node->output()->contents) return false;
  const auto is_text = [](const Var* var) { return var->type.dtype == DType::kString; };
  return !is_text(node->output()) && std::ranges::none_of(node->inputs(), is_text);
}

/// False if `part` is evidently repeated to fill `whole`, so that fusing would compute it many times over.
bool fills(const Type& part, const Type& whole) {
  for (int back = 1; back <= whole.rank(); ++back) {
    if ((back > part.rank() || part.dim(-back) == 1) && whole.dim(-back) != 1) return false;
  }
  return true;
}

class Group {
 public:
  Group(Node* root, const std::vector<size_t>& positions, FunctionRef<bool(const Node&)> may_fuse)
      : root_(root), positions_(positions) {
    take(root);
    for (bool grew = true; grew;) {
      const auto next = std::ranges::find_if(
          inputs_, [&](const Var* var) { return can_take(var) && may_fuse(*var->producer()); });
      grew = next != inputs_.end();
      if (grew) take((*next)->producer());
    }
    std::ranges::sort(members_, {}, [&](const Node* node) { return position(node->output()); });
  }

  size_t size() const { return members_.size(); }
  const std::vector<Var*>& inputs() const { return inputs_; }

  /// The last node that can run the group as its epilogue, or null. Its result becomes the first input.
  Node* find_anchor(FunctionRef<bool(const Node&)> accepts_epilogue) {
    auto best = inputs_.end();
    for (auto input = inputs_.begin(); input != inputs_.end(); ++input) {
      const Node* node = (*input)->producer();
      if (node == nullptr || node->outputs().size() != 1 || !node->epilogue.empty() || !is_private(*input) ||
          !accepts_epilogue(*node)) {
        continue;
      }
      if (best == inputs_.end() || position(*input) > position(*best)) best = input;
    }
    if (best == inputs_.end()) return nullptr;
    std::rotate(inputs_.begin(), best, best + 1);
    return inputs_.front()->producer();
  }

  Chain chain() const {
    Chain chain{.input_count = static_cast<int>(inputs_.size())};
    std::vector<Var*> registers = inputs_;
    for (const Node* node : members_) {
      Chain::Instruction instruction{.op = node->op.attrs<Elementwise>().op,
                                     .dtype = node->output()->type.dtype};
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        instruction.operands.at(i) =
            static_cast<uint8_t>(std::ranges::find(registers, node->input(i)) - registers.begin());
      }
      chain.instructions.push_back(instruction);
      registers.push_back(node->output());
    }
    return chain;
  }

 private:
  /// Vars that this pass has made count as last; they never feed a group.
  size_t position(const Var* var) const {
    return var->id() < positions_.size() ? positions_[var->id()] : SIZE_MAX;
  }

  bool is_private(const Var* var) const {
    return fills(var->type, root_->output()->type) && std::ranges::all_of(var->uses(), [&](const Use& use) {
             return std::ranges::count(members_, use.node) > 0;
           });
  }

  bool can_take(const Var* var) const {
    return is_fusable(var->producer()) && members_.size() < kMostInstructions &&
           inputs_.size() + var->producer()->inputs().size() - 1 <= kMostInputs && is_private(var);
  }

  void take(Node* node) {
    members_.push_back(node);
    std::erase(inputs_, node->output());
    for (Var* input : node->inputs()) {
      if (std::ranges::count(inputs_, input) == 0) inputs_.push_back(input);
    }
  }

  Node* root_;
  const std::vector<size_t>& positions_;
  std::vector<Node*> members_;
  std::vector<Var*> inputs_;
};

}  // namespace

void fuse_elementwise(Graph& graph, FunctionRef<bool(const Node&)> accepts_epilogue,
                      FunctionRef<bool(const Node&)> may_fuse) {
  std::vector<Node*> nodes = graph.nodes();
  std::vector<size_t> positions(graph.var_count());
  for (size_t position = 0; position < nodes.size(); ++position)
    positions[nodes[position]->output()->id()] = position;

  std::ranges::reverse(nodes);
  for (Node* root : nodes) {
    if (root->erased() || !is_fusable(root) || !may_fuse(*root)) continue;
    Group group(root, positions, may_fuse);
    const Node* anchor = group.find_anchor(accepts_epilogue);
    if (anchor == nullptr && group.size() == 1) continue;

    Operation fused =
        anchor != nullptr ? Operation(*anchor) : Operation{.op = Map{group.chain()}, .origin = root->origin};
    std::vector<Var*> inputs = group.inputs();
    if (anchor != nullptr) {
      fused.epilogue = group.chain();
      inputs.erase(inputs.begin());
      inputs.insert(inputs.begin(), anchor->inputs().begin(), anchor->inputs().end());
    }
    const Node* node = graph.insert(root, std::move(fused), inputs, {Facts{.type = root->output()->type}});
    graph.replace(root->output(), node->output());
  }
}

}  // namespace sardonyx
