#pragma once

#include <optional>

#include "ir/graph.h"
#include "ops/axes.h"

namespace sardonyx {

/// In the result of `row_axes`: every row needs all of this input.
inline constexpr int kWholeInput = -1;

/// If each row of the node's result along `axis` depends only on the same row of its inputs: the axis that
/// the rows lie along in each input. The same node then works on any selection of the rows.
std::optional<Axes> row_axes(const Node& node, int axis);

}  // namespace sardonyx
