#pragma once

#include "base/function_ref.h"
#include "ir/graph.h"

namespace sardonyx::cpu {

/// The CPU's own passes, in order. Afterwards no kernel meets a narrow float, except those that only move
/// elements, casts, and dynamic ones.
void lower(Graph& graph, bool optimize, FunctionRef<bool(const Node&)> accepts_epilogue);

}  // namespace sardonyx::cpu
