#pragma once

#include "ir/graph.h"

namespace sardonyx::cpu {

/// Sets each Conv's precision. It is exact where the result is compared or truncated before anything else has
/// rounded it, as in `box_filter(mask) == 9`, and coarse where few layers follow that could amplify an error.
/// It must come before elementwise nodes are fused.
void choose_conv_precision(Graph& graph);

/// Joins convolutions, with their epilogues, into ConvChains. It must come after elementwise nodes are fused.
void chain_convs(Graph& graph);

}  // namespace sardonyx::cpu
