#pragma once

// The import of one ONNX graph: a table from names to Vals, filled by calling each node's importer.
//
// Importers may assume known ranks, and may ask for an input's elements. Where the graph cannot give those
// before a run, the import is put off until then, behind a Deferred node:
//
//   y = ReduceSum(x, axes)    axes is fed: this node alone is deferred, and compiled for each value of axes
//   z = Relu(y)               y's rank is unknown: this node and all that depend on it are deferred together,
//   out = MatMul(z, w)        and compiled for each rank of y

#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "ir/builder.h"
#include "onnx/model.h"

namespace sardonyx::onnx {

/// Thrown by `Import::constant`, and caught by the scope.
struct ElementsNeeded {
  size_t input;
};

/// How many of each kind of graph lie around this one.
struct Depth {
  int loops = 0;
  int deferrals = 0;
};

class Scope {
 public:
  /// The names that it is given, and the graph that it imports, must outlive it.
  explicit Scope(Builder& builder, Depth depth = {}) : builder_(builder), depth_(depth) {}

  Builder& builder() const { return builder_; }
  Depth depth() const { return depth_; }
  void define(std::string_view name, Val value) { values_[name] = value; }
  /// Throws if nothing defines the name.
  Val find(std::string_view name) const;

  /// Adds the nodes of a linked graph, whose inputs and captures are defined, and returns its outputs. An
  /// input that is not defined takes its initializer.
  Vals import(const GraphProto& graph);

 private:
  /// False, with nothing defined, if a rank or a type that the node needs is not known.
  bool import_node(const NodeProto& node);
  /// Defines the outputs of `part`, whose nodes come from this graph, as those of a Deferred node.
  /// `by_value` is the name whose elements it needs, if any.
  void defer(GraphProto part, std::string_view by_value = {});

  Builder& builder_;
  Depth depth_;
  std::unordered_map<std::string_view, Val> values_;
  std::vector<std::shared_ptr<const GraphProto>> deferred_;  // they hold some of the names
};

/// The type of an input that has passed the checks of its declaration.
Type input_type(const ValueInfo& declared);

/// Imports a model's linked graph, with `fed` as its inputs.
std::shared_ptr<Graph> import_model(const GraphProto& graph, std::span<const ValueInfo> fed,
                                    Evaluator evaluator);

}  // namespace sardonyx::onnx
