#pragma once

#include <span>
#include <vector>

#include "runtime/backend.h"

namespace sardonyx {

/// Prepares, binds and runs one operation on the target's host, on the calling thread. An absent input is an
/// empty Tensor. The outputs own their memory, which a view shares with its input.
std::vector<Tensor> evaluate(const Target& target, const Operation& operation,
                             std::span<const Tensor> inputs);

}  // namespace sardonyx
