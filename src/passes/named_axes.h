#pragma once

#include <utility>
#include <vector>

#include "ir/graph.h"

namespace sardonyx {

/// While it lives, the graph has the types that it would have if input axes of one name were equal. Exporters
/// write graphs that rely on that, but a run need not keep to it. So a pass may use this to find what is
/// worth doing, and must then build something that is checked at bind time. The graph must not be changed
/// meanwhile.
class NamedAxesAssumed {
 public:
  explicit NamedAxesAssumed(Graph& graph);
  NamedAxesAssumed(const NamedAxesAssumed&) = delete;
  NamedAxesAssumed& operator=(const NamedAxesAssumed&) = delete;
  ~NamedAxesAssumed() { restore(); }

 private:
  void restore();

  std::vector<std::pair<Var*, Facts>> proved_;
};

}  // namespace sardonyx
