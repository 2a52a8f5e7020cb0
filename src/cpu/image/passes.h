#pragma once

#include "ir/graph.h"

namespace sardonyx::cpu {

/// Sets `Conv::exact` where a result is compared or truncated before anything else has rounded it, as in
/// `box_filter(mask) == 9`. It must come before elementwise nodes are fused.
void mark_exact_convs(Graph& graph);

/// Joins convolutions, with their epilogues, into ConvChains. It must come after elementwise nodes are fused.
void chain_convs(Graph& graph);

}  // namespace sardonyx::cpu
