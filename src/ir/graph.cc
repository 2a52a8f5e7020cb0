#include "ir/graph.h"

#include <algorithm>
#include <deque>

namespace sardonyx {

struct Graph::Storage {
  Evaluator evaluator = nullptr;
  std::deque<Var> vars;
  std::deque<Node> nodes;
  std::vector<Var*> inputs;
  Node end;  // closes the ring of nodes; its inputs are the graph's outputs
};

Graph::Graph(Evaluator evaluator) : storage_(std::make_unique<Storage>()) {
  storage_->evaluator = evaluator;
  Node& end = storage_->end;
  end.previous_ = end.next_ = &end;
  end.is_return_ = true;
}

Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

Evaluator Graph::evaluator() const { return storage_->evaluator; }
std::span<Var* const> Graph::inputs() const { return storage_->inputs; }
std::span<Var* const> Graph::outputs() const { return storage_->end.inputs_; }
size_t Graph::var_count() const { return storage_->vars.size(); }

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = storage_->end.next_; !node->is_return(); node = node->next_) nodes.push_back(node);
  return nodes;
}

Var* Graph::add_var(Facts facts) {
  Var& var = storage_->vars.emplace_back();
  static_cast<Facts&>(var) = std::move(facts);
  var.id_ = storage_->vars.size() - 1;
  return &var;
}

Var* Graph::add_input(Type type, std::string name) {
  Var* var = add_var({.type = std::move(type)});
  var->name = std::move(name);
  storage_->inputs.push_back(var);
  return var;
}

Var* Graph::add_constant(std::shared_ptr<const Constant> constant) {
  return add_var(Facts::of(std::move(constant)));
}

void Graph::add_output(Var* var) {
  Node& end = storage_->end;
  end.inputs_.emplace_back();
  end.use_positions_.emplace_back();
  link(&end, end.inputs_.size() - 1, var);
}

Node* Graph::insert(Node* before, Operation operation, std::span<Var* const> inputs,
                    std::vector<Facts> outputs) {
  Node* node = &storage_->nodes.emplace_back();
  static_cast<Operation&>(*node) = std::move(operation);
  node->inputs_.resize(inputs.size());
  node->use_positions_.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) link(node, i, inputs[i]);
  for (Facts& facts : outputs) node->outputs_.emplace_back(add_var(std::move(facts)))->producer_ = node;

  node->next_ = before != nullptr ? before : &storage_->end;
  node->previous_ = node->next_->previous_;
  node->previous_->next_ = node->next_->previous_ = node;
  return node;
}

void Graph::link(Node* node, size_t index, Var* var) {
  node->inputs_[index] = var;
  if (var == nullptr) return;
  node->use_positions_[index] = var->uses_.size();
  var->uses_.push_back({node, index});
}

void Graph::unlink(Node* node, size_t index) {
  Var* var = node->inputs_[index];
  if (var == nullptr) return;
  const size_t position = node->use_positions_[index];
  const Use moved = var->uses_[position] = var->uses_.back();
  moved.node->use_positions_[moved.index] = position;
  var->uses_.pop_back();
}

void Graph::set_input(Node* node, size_t index, Var* var) {
  unlink(node, index);
  link(node, index, var);
}

void Graph::replace(Var* from, Var* to) {
  if (from == to) return;
  while (!from->uses_.empty()) set_input(from->uses_.back().node, from->uses_.back().index, to);
  if (to->name.empty()) to->name = from->name;
  erase_if_unused(from->producer_);
}

void Graph::erase_if_unused(Node* node) {
  for (std::vector<Node*> pending = {node}; !pending.empty();) {
    Node* candidate = pending.back();
    pending.pop_back();
    if (candidate == nullptr || candidate->erased_ ||
        std::ranges::any_of(candidate->outputs_, [](const Var* var) { return !var->uses_.empty(); })) {
      continue;
    }
    candidate->erased_ = true;
    candidate->previous_->next_ = candidate->next_;
    candidate->next_->previous_ = candidate->previous_;
    for (size_t i = 0; i < candidate->inputs_.size(); ++i) {
      unlink(candidate, i);
      if (candidate->inputs_[i] != nullptr) pending.push_back(candidate->inputs_[i]->producer_);
    }
  }
}

void Graph::prune() {
  for (Node* node : nodes()) erase_if_unused(node);
  for (Var& var : storage_->vars) {
    if (var.uses_.empty()) var.constant = nullptr;
  }
}

}  // namespace sardonyx
