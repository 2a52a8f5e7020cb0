#pragma once

#include <optional>

#include "passes/pattern.h"

namespace sardonyx {

/// One node of a pattern's tree. It is any Var unless `def` or `alternatives` says more.
struct Pattern::Part {
  const OpDef* def = nullptr;
  std::optional<Math> fn;
  std::vector<Pattern> operands;
  std::vector<Pattern> alternatives;
  std::function<bool(const Var&)> accepts;
  bool shared = false;
};

}  // namespace sardonyx
