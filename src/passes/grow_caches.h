#pragma once

#include <vector>

#include "ir/graph.h"

namespace sardonyx {

/// An output that is an input with more rows, and that only attention reads.
struct GrowingCache {
  size_t input;
  size_t output;
  int axis;
};

/// Lets each such cache grow in place, through GrowCache. For each one, in order, the graph gets one more
/// input, its buffer, and one more output, its length.
std::vector<GrowingCache> grow_caches(Graph& graph);

}  // namespace sardonyx
