// The driver behind pattern.h: a backtracking search for each rule at each node.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <unordered_map>

#include "base/check.h"
#include "base/function_ref.h"
#include "ir/verify.h"
#include "ops/elementwise.h"
#include "passes/pattern_part.h"

namespace sardonyx {
namespace {

using Part = Pattern::Part;

void trace(const Rule& rule, const Node& root, std::string_view outcome) {
  static const bool enabled = std::getenv("SARDONYX_TRACE_RULES") != nullptr;
  if (enabled) fmt::print(stderr, "{} at {}: {}\n", rule.name, root.origin, outcome);
}

/// Tries each way in which one rule matches at one node, until the rule accepts one.
class Search {
 public:
  Search(Graph& graph, const Rule& rule, Node& root, std::vector<Node*>& added)
      : graph_(graph), rule_(rule), root_(root), added_(added) {}

  bool run() {
    return match(rule_.pattern.part(), root_.output(), [&] { return rewrite(); });
  }

 private:
  using Rest = FunctionRef<bool()>;

  /// Whether `part` can be `var` such that `rest` then succeeds.
  bool match(const Part& part, Var* var, Rest rest) {
    const auto known = std::ranges::find(bound_, &part, &Match::Bound::part);
    if (known != bound_.end()) return known->var == var && rest();
    if (var == nullptr || !fits_here(part, *var)) return false;

    bound_.push_back({&part, var});
    const bool found = match_below(part, var, rest);
    bound_.pop_back();
    return found;
  }

  static bool fits_here(const Part& part, const Var& var) {
    if (part.def != nullptr) {
      const Node* node = var.producer();
      if (node == nullptr || &node->op.def() != part.def || node->output() != &var ||
          !node->epilogue.empty()) {
        return false;
      }
      if (part.fn && math_of(&var)->fn != *part.fn) return false;
    }
    return !part.accepts || part.accepts(var);
  }

  bool match_below(const Part& part, Var* var, Rest rest) {
    if (!part.alternatives.empty()) {
      return std::ranges::any_of(part.alternatives, [&](const Pattern& alternative) {
        return match(alternative.part(), var, rest);
      });
    }
    if (part.def == nullptr) return rest();
    const Node& node = *var->producer();
    if (match_operands(part, node, 0, false, rest)) return true;
    return part.fn && is_commutative(*part.fn) && node.input(0) != node.input(1) &&
           match_operands(part, node, 0, true, rest);
  }

  bool match_operands(const Part& part, const Node& node, size_t next, bool swapped, Rest rest) {
    if (next == part.operands.size()) return rest();
    return match(part.operands[next].part(), node.input(swapped ? 1 - next : next),
                 [&] { return match_operands(part, node, next + 1, swapped, rest); });
  }

  bool is_matched(const Node* node) const {
    return std::ranges::any_of(bound_, [&](const Match::Bound& bound) {
      return bound.part->def != nullptr && bound.var->producer() == node;
    });
  }

  bool is_used_outside(const Var* var) const {
    const auto is_shared = [&](const Match::Bound& bound) { return bound.var == var && bound.part->shared; };
    if (var == root_.output() || std::ranges::any_of(bound_, is_shared)) return false;
    return std::ranges::any_of(var->uses(), [&](const Use& use) { return !is_matched(use.node); });
  }

  bool rewrite() {
    for (const auto& [part, var] : bound_) {
      if (part->def != nullptr && is_used_outside(var)) {
        trace(rule_, root_, "a part of the match is used outside it");
        return false;
      }
    }
    Builder builder(graph_, &root_);
    Var* replacement = build(builder);
    if (replacement != nullptr) graph_.replace(root_.output(), replacement);
    for (Node* node : builder.added()) graph_.erase_if_unused(node);
    if (replacement != nullptr) added_ = builder.added();
    return replacement != nullptr;
  }

  Var* build(Builder& builder) {
    try {
      Match match(builder, root_, bound_);
      const Rewrite answer = rule_.rewrite(match);
      Var* replacement = answer.replacement.var();
      if (replacement == nullptr || replacement == root_.output()) {
        trace(rule_, root_, answer.reason);
      } else if (!may_match(replacement->type, root_.output()->type)) {
        trace(rule_, root_, "the replacement has another type");
      } else {
        trace(rule_, root_, "applied");
        return replacement;
      }
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      trace(rule_, root_, error.what());
    }
    return nullptr;
  }

  Graph& graph_;
  const Rule& rule_;
  Node& root_;
  std::vector<Node*>& added_;
  SmallVector<Match::Bound, 32> bound_;
};

using RulesByRoot = std::unordered_map<const OpDef*, std::vector<const Rule*>>;

void index_rule(const Rule& rule, const Part& part, RulesByRoot& index) {
  for (const Pattern& alternative : part.alternatives) index_rule(rule, alternative.part(), index);
  if (part.def == nullptr) return;
  std::vector<const Rule*>& rules = index[part.def];
  if (rules.empty() || rules.back() != &rule) rules.push_back(&rule);
}

/// One walk down the graph. What a rule adds is looked at next, so that rewrites build on each other.
bool sweep(Graph& graph, const RulesByRoot& index) {
  bool changed = false;
  std::vector<Node*> pending = graph.nodes();
  std::ranges::reverse(pending);
  std::vector<Node*> added;
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (node->erased() || node->output()->uses().empty()) continue;
    const auto rules = index.find(&node->op.def());
    if (rules == index.end()) continue;
    if (std::ranges::any_of(rules->second,
                            [&](const Rule* rule) { return Search(graph, *rule, *node, added).run(); })) {
      changed = true;
      pending.insert(pending.end(), added.rbegin(), added.rend());
    }
  }
  return changed;
}

}  // namespace

bool apply_rules(Graph& graph, const Rules& rules) {
  // A further sweep finds only what an erased use has freed, so a few are enough, and time stays linear.
  constexpr int kMostSweeps = 8;
  RulesByRoot index;
  for (const Rule& rule : rules) index_rule(rule, rule.pattern.part(), index);
  int sweeps = 0;
  while (sweeps < kMostSweeps && sweep(graph, index)) ++sweeps;
  return sweeps > 0;
}

}  // namespace sardonyx
