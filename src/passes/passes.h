#pragma once

#include "base/function_ref.h"
#include "ir/graph.h"

namespace sardonyx {

/// The passes that every back end shares: shape arithmetic, duplicates, the rules and the layout. It leaves
/// bodies alone, as each is compiled as a program of its own.
void simplify(Graph& graph);

/// Rewrites shape arithmetic to read each size from the first tensor that has it.
void trace_sizes(Graph& graph);
/// Merges equal nodes, and equal small constants.
void merge_duplicates(Graph& graph);
/// Moves transposes down the graph until they cancel, which leaves convolutional networks channels-last.
void sink_transposes(Graph& graph);

/// Folds the nodes on constants that were too large to fold as they were built, or that `folds_late`.
void fold_constants(Graph& graph);
/// Makes arithmetic on narrow floats float32, which stays float32 from one such node to the next. Tensors
/// that are only moved stay narrow, and so do the inputs for which `takes_narrow` holds.
void widen_floats(Graph& graph, FunctionRef<bool(const Node&, size_t input)> takes_narrow);
/// Joins elementwise nodes into Maps, and into the epilogues of the nodes that accept one. It must come last.
/// Elementwise nodes for which `may_fuse` does not hold stay as they are.
void fuse_elementwise(
    Graph& graph, FunctionRef<bool(const Node&)> accepts_epilogue,
    FunctionRef<bool(const Node&)> may_fuse = [](const Node&) { return true; });
/// Then joins each Reduce with the elementwise node or Map that only it reads.
void fuse_reductions(Graph& graph);

}  // namespace sardonyx
