#pragma once

// Building the graphs that control flow runs.

#include <unordered_map>

#include "onnx/import.h"
#include "onnx/scope.h"
#include "ops/control.h"

namespace sardonyx::onnx {

/// An ONNX subgraph, with the values of the names that it captures.
struct Closure {
  const GraphProto& graph;
  Vals captures;

  static Closure of(const Import& n, std::string_view attribute);
  /// Adds its nodes with `builder`, which all the values must belong to.
  Vals call(Builder& builder, Depth depth, const Vals& inputs) const;
};

/// A branch or a loop's body, as it is built. What it uses from outside becomes its last inputs.
class Body {
 public:
  /// `build` adds the inputs of its own, if any, and returns the outputs. If it fails on shapes, the body is
  /// one that fails when it runs.
  Body(const Builder& outer, Depth depth, size_t output_count, FunctionRef<Vals(Body&)> build);

  Builder& builder() { return builder_; }
  Depth depth() const { return depth_; }
  /// The value that stands in here for one outside. A constant stays a constant.
  Val capture(Val outer);
  Vals capture(const Vals& outer);
  Closure capture(const Closure& outer) { return {outer.graph, capture(outer.captures)}; }
  /// Adds the nodes of a subgraph whose captures lie outside.
  Vals call(const Closure& outer, const Vals& inputs) {
    return capture(outer).call(builder_, depth_, inputs);
  }

  const std::shared_ptr<Graph>& graph() const { return graph_; }
  const Type& output(size_t index) const { return graph_->outputs()[index]->type; }
  /// The values outside, in the order of their inputs.
  const Vals& captured() const { return captured_; }
  bool fails() const { return fails_; }

 private:
  std::shared_ptr<Graph> graph_;
  Builder builder_;
  Depth depth_;
  Vals captured_;
  std::unordered_map<const Var*, Val> stand_ins_;
  bool fails_ = false;
};

/// The inputs and attributes of a Loop.
struct LoopParts {
  Val counts;
  Val condition;
  Vals carried;
  std::vector<Loop::Collection> collections;
  /// What the model declares of the collections' items. It shapes only the result of no iterations.
  std::span<const ValueInfo> declared_items;
};

/// Adds a Loop. `iterate` gives the condition, the carried values and the items. It may be called several
/// times, until the types that the carried values are given cover those that they come back with.
Vals add_loop(Builder& builder, Depth depth, LoopParts parts,
              FunctionRef<Vals(Body& body, Val iteration, const Vals& carried)> iterate);

}  // namespace sardonyx::onnx
