#pragma once

// Reverse-mode differentiation. Gradients are ordinary nodes, so that a whole training step is optimized,
// fused and planned as one program. A primitive's rule reads as mathematics:
//
//   void softmax_gradient(Grad& g) {
//     const Val y = g.out(), dy = g.incoming();
//     g.add(0, y * (dy - sum_keep(dy * y, {axis})));
//   }

#include <unordered_map>
#include <unordered_set>

#include "base/function_ref.h"
#include "ir/builder.h"

namespace sardonyx {

/// The gradient of sum(seeds * outputs) with respect to each of `sources`, which is absent where no output
/// depends on it. The builder must add at the end of its graph. Throws, naming the node, if one on the way
/// has no rule.
Vals differentiate(Builder& builder, const Vals& outputs, const Vals& seeds, const Vals& sources);

/// `gradient`, summed over the axes along which `like` was broadcast.
Val sum_to(Val gradient, Val like);

/// The gradients found so far in one graph.
struct Tape {
  Builder& builder;
  std::unordered_set<const Var*> active;  ///< They depend on a source.
  std::unordered_map<const Var*, Val> gradients;

  void add(const Var* var, Val gradient);
  /// Adds the gradients of these nodes' inputs, last node first.
  void run_back(const std::vector<Node*>& nodes);
};

/// What a gradient rule sees: a node, and the gradients of its outputs.
class Grad {
 public:
  Grad(Tape& tape, const Node& node) : tape_(tape), node_(node) {}

  Builder& builder() const { return tape_.builder; }
  const Node& node() const { return node_; }
  template <class Attrs>
  const Attrs& attrs() const {
    return node_.op.attrs<Attrs>();
  }
  /// Absent if the node has none there.
  Val in(size_t index) const { return builder().val(node_.input(index)); }
  Val out(size_t index = 0) const { return builder().val(node_.output(index)); }
  bool has_incoming(size_t index) const { return tape_.gradients.contains(node_.output(index)); }
  /// Zeros if there is none.
  Val incoming(size_t index = 0) const { return or_zeros(node_.output(index)); }

  bool wants(size_t input) const;
  /// Adds to an input's gradient, if that is wanted. What is built for an unwanted one is pruned later.
  void add(size_t input, Val gradient);
  /// The same, for an input that was broadcast to the shape of `gradient`.
  void add_broadcast(size_t input, Val gradient);
  /// Replaces an input's gradient so far, zeros at first, so that a sparse one is added in place.
  void update(size_t input, FunctionRef<Val(Val so_far)> change);
  /// Differentiates the same outputs as `spell` builds them from other primitives.
  void through(FunctionRef<Vals()> spell);

 private:
  Val or_zeros(Var* var) const;

  Tape& tape_;
  const Node& node_;
};

}  // namespace sardonyx
