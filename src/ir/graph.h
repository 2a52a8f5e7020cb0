#pragma once

// A graph is a list of nodes in an order that they can run in. Each Var is written once: by a node, or as an
// input or a constant. Nodes and Vars keep their addresses until the graph dies, even once erased.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/chain.h"
#include "ir/op.h"
#include "ir/type.h"

namespace sardonyx {

class Graph;
class Node;

/// A read of a Var: as a node's input or, where `node->is_return()`, as the graph's output.
struct Use {
  Node* node;
  size_t index;
};

class Var : public Facts {
 public:
  /// Null for an input or a constant.
  Node* producer() const { return producer_; }
  const std::vector<Use>& uses() const { return uses_; }
  /// Unique in its graph and below `Graph::var_count()`, to index side tables.
  size_t id() const { return id_; }

  /// The user's name for it, if any.
  std::string name;

 private:
  friend class Graph;
  Node* producer_ = nullptr;
  std::vector<Use> uses_;
  size_t id_ = 0;
};

/// What a node does, apart from its place in a graph.
struct Operation {
  Op op;
  /// Applied to the first output, which is its register 0. Its other inputs are the node's last ones. Only
  /// the last pass, fusion, sets it.
  Chain epilogue;
  /// The branches or the body of control flow. They take what they use from outside as inputs.
  std::vector<std::shared_ptr<Graph>> bodies;
  /// The user's node that it came from, as errors name it: "node 'conv1' (Conv)".
  std::string origin;

  size_t epilogue_input_count() const {
    return epilogue.empty() ? 0 : static_cast<size_t>(epilogue.input_count) - 1;
  }
};

class Node : public Operation {
 public:
  /// An optional input that is left out is null.
  std::span<Var* const> inputs() const { return inputs_; }
  /// Null past the end too.
  Var* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  std::span<Var* const> outputs() const { return outputs_; }
  Var* output(size_t index = 0) const { return outputs_[index]; }
  bool erased() const { return erased_; }
  bool is_return() const { return is_return_; }

 private:
  friend class Graph;
  std::vector<Var*> inputs_;
  std::vector<size_t> use_positions_;  // where each input's Use stands in that Var's list
  std::vector<Var*> outputs_;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  bool erased_ = false;
  bool is_return_ = false;
};

/// Computes an operation on host tensors, for constant folding. An absent input is an empty Tensor.
using Evaluator = std::vector<Tensor> (*)(const Operation& operation, std::span<const Tensor> inputs);

class Graph {
 public:
  /// Without an evaluator, only shape arithmetic is folded.
  explicit Graph(Evaluator evaluator = nullptr);
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  Evaluator evaluator() const;
  std::span<Var* const> inputs() const;
  std::span<Var* const> outputs() const;
  /// The nodes in order, as they are now. A pass that erases nodes skips those that have since become erased.
  std::vector<Node*> nodes() const;
  size_t var_count() const;

  Var* add_input(Type type, std::string name = {});
  Var* add_constant(std::shared_ptr<const Constant> constant);
  void add_output(Var* var);
  /// Puts a node before `before`, or last if that is null. Builder is the usual way to call this.
  Node* insert(Node* before, Operation operation, std::span<Var* const> inputs, std::vector<Facts> outputs);

  void set_input(Node* node, size_t index, Var* var);
  /// Moves every use of `from` to `to`, which must be defined before them all. Then erases what is unused.
  void replace(Var* from, Var* to);
  /// Erases the node if none of its outputs is used, and so on with its producers.
  void erase_if_unused(Node* node);
  /// Erases all that no output needs, and lets go of unused constants.
  void prune();

 private:
  struct Storage;
  Var* add_var(Facts facts);
  static void link(Node* node, size_t index, Var* var);
  static void unlink(Node* node, size_t index);

  std::unique_ptr<Storage> storage_;
};

/// The attributes of the node that makes `var`, or null if that is no such primitive.
template <class Attrs>
const Attrs* produced_by(const Var* var) {
  return var != nullptr && var->producer() != nullptr ? var->producer()->op.template as<Attrs>() : nullptr;
}

}  // namespace sardonyx
