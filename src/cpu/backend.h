#pragma once

#include <memory>

#include "runtime/backend.h"

namespace sardonyx::cpu {

std::shared_ptr<const Backend> backend();
/// The one for `precision="fast"`, which gives up accuracy where that makes a kernel quicker.
std::shared_ptr<const Backend> fast_backend();

/// The Evaluator that folds constants.
std::vector<Tensor> evaluate(const Operation& operation, std::span<const Tensor> inputs);

}  // namespace sardonyx::cpu
