#pragma once

#include "ir/graph.h"

namespace sardonyx {

/// Throws ErrorCode::kInternal unless each Var is defined before its uses and knows them, and each node's
/// shape rule accepts its inputs and agrees with its outputs. Bodies are checked too.
void verify(const Graph& graph);

/// False if the types cannot describe the same value.
bool may_match(const Type& a, const Type& b);

}  // namespace sardonyx
