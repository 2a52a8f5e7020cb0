#pragma once

#include "ir/graph.h"

namespace sardonyx::cpu {

/// Whether the input is a MatMul's weights of 16-bit floats, which stay that narrow in memory.
bool matmul_takes_narrow(const Node& node, size_t input);

}  // namespace sardonyx::cpu
