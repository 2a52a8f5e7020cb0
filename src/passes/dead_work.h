#pragma once

// The passes that leave out rows whose values cannot reach an output.

#include "ir/graph.h"

namespace sardonyx {

/// Moves a Gather or Slice of constant rows up through the row-wise nodes that nothing else needs.
void hoist_selections(Graph& graph);

/// Runs the row-wise nodes around masked attention on the rows that the mask leaves live. It adds a dynamic
/// node, so it suits a back end that binds cheaply.
void skip_padded_rows(Graph& graph);

}  // namespace sardonyx
