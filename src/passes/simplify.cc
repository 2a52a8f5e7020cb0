#include "passes/dead_work.h"
#include "passes/passes.h"
#include "passes/rules.h"

namespace sardonyx {
namespace {

const Rules& shared_rules() {
  static const Rules rules = [] {
    const std::initializer_list<Rules> families = {
        // The first rule that matches a node wins. The empty comments keep one family on each line.
        algebra_rules(),     //
        activation_rules(),  //
        norm_rules(),        //
        matmul_rules(),      //
        attention_rules(),   //
        conv_rules(),        //
    };
    Rules all;
    for (const Rules& family : families) all.insert(all.end(), family.begin(), family.end());
    return all;
  }();
  return rules;
}

}  // namespace

void simplify(Graph& graph) {
  // Shape arithmetic goes first, as it would count as an outside use of what the rules want to match. The
  // rules see the model's own transposes before those move.
  constexpr int kMostRounds = 4;
  for (int round = 0; round < kMostRounds; ++round) {
    trace_sizes(graph);
    merge_duplicates(graph);
    if (!apply_rules(graph, shared_rules()) && round > 0) break;
    sink_transposes(graph);
  }
  hoist_selections(graph);
  trace_sizes(graph);
  merge_duplicates(graph);
}

}  // namespace sardonyx
