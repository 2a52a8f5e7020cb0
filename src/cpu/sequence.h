#pragma once

#include <span>

#include "ops/sequence.h"
#include "sardonyx/value.h"

namespace sardonyx::cpu {

/// Concatenates or stacks host tensors. Throws if there is none, or if they do not fit together.
Tensor join_tensors(std::span<const Value> items, JoinSequence how);

}  // namespace sardonyx::cpu
