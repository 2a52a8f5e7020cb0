#pragma once

#include <memory>

#include "runtime/backend.h"

namespace sardonyx::cpu {

std::shared_ptr<const Backend> backend();

/// The Evaluator that folds constants.
std::vector<Tensor> evaluate(const Operation& operation, std::span<const Tensor> inputs);

}  // namespace sardonyx::cpu
