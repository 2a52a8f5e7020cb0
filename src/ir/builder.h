#pragma once

// Importers, rules and gradients write graphs as expressions on Vals, with the functions of src/ops:
//   Val softsign = x / (1 + abs(x));
// Each node's shape rule runs as it is added, and small constant expressions fold at once.

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace sardonyx {

class Builder;

/// A Var, with the builder that expressions on it add to. Default-constructed, it is an absent input.
class Val {
 public:
  Val() = default;
  Val(Builder& builder, Var* var) : builder_(&builder), var_(var) {}

  explicit operator bool() const { return var_ != nullptr; }
  Var* var() const { return var_; }
  /// This and all that follow throw if the value is absent.
  Builder& builder() const;
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }
  const Dims& dims() const { return type().dims; }
  const Dim& dim(int axis) const { return type().dim(axis); }
  bool is_constant() const { return var_ != nullptr && var_->constant != nullptr; }
  /// The element of a numeric constant that has just one, of any rank.
  std::optional<double> number() const;

 private:
  Builder* builder_ = nullptr;
  Var* var_ = nullptr;
};

using Vals = std::vector<Val>;

class Builder {
 public:
  /// Adds nodes before `before` and with its origin, or else at the end.
  explicit Builder(Graph& graph, Node* before = nullptr);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Graph& graph() const { return graph_; }
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  const std::string& origin() const { return origin_; }

  Val val(Var* var) { return {*this, var}; }
  Vals vals(std::span<Var* const> vars);
  Val input(Type type, std::string name = {}) {
    return val(graph_.add_input(std::move(type), std::move(name)));
  }

  Val constant(std::shared_ptr<const Constant> constant) {
    return val(graph_.add_constant(std::move(constant)));
  }
  Val constant(Tensor tensor);
  /// Of rank 0.
  Val scalar(DType dtype, double value);
  /// An int64 of rank 0.
  Val integer(int64_t value);
  /// int64s of rank 1.
  Val ints(const Shape& values);

  /// Adds a node, and returns its first output. Throws what its shape rule throws.
  Val add(Op op, const Vals& inputs) { return add_all(std::move(op), inputs).front(); }
  Vals add_all(Op op, const Vals& inputs) { return add_all(Operation{.op = std::move(op)}, inputs); }
  /// For a node with bodies or an epilogue, or a copy of another. An empty origin becomes the builder's.
  Vals add_all(Operation operation, const Vals& inputs);

  /// The nodes added so far, in order.
  const std::vector<Node*>& added() const { return added_; }

 private:
  Graph& graph_;
  Node* before_;
  std::string origin_;
  std::vector<Node*> added_;
};

/// Computes the outputs of an operation on constants. It gives nothing where an input is no constant, where
/// the operation must not be folded, or where it fails: that error belongs to the run that reaches it.
std::vector<std::shared_ptr<const Constant>> fold(const Graph& graph, const Operation& operation,
                                                  std::span<Var* const> inputs);

}  // namespace sardonyx
