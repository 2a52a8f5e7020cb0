#pragma once

#include <string>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace sardonyx {

/// One line a node, with bodies indented: `%3: float[batch,10] = Softmax{axis=1}(%2)`.
std::string to_string(const Graph& graph);
/// The same, with a remark after each node for which `remark` gives one.
std::string to_string(const Graph& graph, FunctionRef<std::string(const Node&)> remark);

}  // namespace sardonyx
