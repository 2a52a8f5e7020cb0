#pragma once

#include "ir/graph.h"

namespace sardonyx::cpu {

/// Whether a Quantize node has a kernel of its own, which is quicker than its arithmetic.
bool has_quantize_kernel(const Node& node);

}  // namespace sardonyx::cpu
