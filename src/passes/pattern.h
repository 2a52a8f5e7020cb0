#pragma once

// A rule is a name, an expression to look for, and a function that builds the replacement or declines:
//
//   Rule swish() {
//     const Pattern x = any();
//     return {"swish", x * math(Math::kSigmoid, {x}), [=](Match& m) -> Rewrite {
//       return apply({Math::kSwish, 1}, m[x]);
//     }};
//   }
//
// The driver tries both orders of commutative operands, refuses a match whose inner nodes are used outside
// it, refuses a replacement of another dtype, rank or size, and erases what is left unused.

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/chain.h"
#include "ir/builder.h"

namespace sardonyx {

/// Stands for a Var. Copies of a Pattern are the same pattern: used twice, it must be the same Var twice.
class Pattern {
 public:
  /// A constant of one element, equal to `number` within the rounding of a float32.
  Pattern(double number);

  /// This node may have uses outside the match. It then stays, so the rule must still be a gain.
  Pattern shared() const;
  /// Only where `accepts` holds. Like `shared`, it gives a new pattern.
  Pattern when(std::function<bool(const Var&)> accepts) const;

  struct Part;
  explicit Pattern(Part part);
  const Part& part() const { return *part_; }

 private:
  std::shared_ptr<const Part> part_;
};

Pattern any();
Pattern constant();
/// A numeric constant of one element, of any rank.
Pattern number();
/// The first output of a primitive whose first inputs match `operands`. Further inputs are not looked at.
Pattern op(const OpDef& def, std::vector<Pattern> operands);
template <class Attrs>
Pattern op(std::vector<Pattern> operands = {}) {
  return op(Attrs::def, std::move(operands));
}
Pattern math(Math fn, std::vector<Pattern> operands);
/// The first alternative with which the rule succeeds.
Pattern one_of(std::vector<Pattern> alternatives);

inline Pattern operator+(const Pattern& a, const Pattern& b) { return math(Math::kAdd, {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return math(Math::kSub, {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return math(Math::kMul, {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return math(Math::kDiv, {a, b}); }

/// What a pattern was found to be. Expressions on its Vals add nodes just before the matched root.
class Match {
 public:
  struct Bound {
    const Pattern::Part* part;
    Var* var;
  };

  Match(Builder& builder, Node& root, std::span<const Bound> bound)
      : builder_(builder), root_(root), bound_(bound) {}

  /// Absent for a part of an alternative that was not taken.
  Val operator[](const Pattern& pattern) const;
  Node& node(const Pattern& pattern) const { return *(*this)[pattern].var()->producer(); }
  template <class Attrs>
  const Attrs& attrs(const Pattern& pattern) const {
    return node(pattern).op.attrs<Attrs>();
  }
  /// The element of a `number()`.
  double number(const Pattern& pattern) const;

  Node& root() const { return root_; }
  /// The value to be replaced.
  Val result() const { return builder_.val(root_.output()); }
  Builder& builder() const { return builder_; }

 private:
  Builder& builder_;
  Node& root_;
  std::span<const Bound> bound_;
};

/// A rule's answer: the replacement, or `decline`. SARDONYX_TRACE_RULES=1 prints each.
struct Rewrite {
  Rewrite(Val value) : replacement(value) {}
  Val replacement;
  std::string_view reason;
};

inline Rewrite decline(std::string_view reason) {
  Rewrite rewrite{Val()};
  rewrite.reason = reason;
  return rewrite;
}

struct Rule {
  std::string_view name;
  Pattern pattern;  ///< An `op`, a `math`, or `one_of` those.
  /// If a shape rule throws in here, that declines too.
  std::function<Rewrite(Match&)> rewrite;
};

using Rules = std::vector<Rule>;

/// Applies the rules, in the graph's order and then in theirs, until none applies. Each must make the graph
/// simpler in some way, or this would not end. Nodes with an epilogue never match. Returns whether any
/// applied.
bool apply_rules(Graph& graph, const Rules& rules);

}  // namespace sardonyx
