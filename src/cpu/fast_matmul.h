#pragma once

#include <optional>

#include "runtime/kernel.h"

namespace sardonyx::cpu {

/// For `precision="fast"`: a dense layer in 16-bit integers (see kernels/round_rows.h). Empty for any other
/// node, and where it would not be quicker.
std::optional<Kernel> prepare_fast_matmul(Preparation& preparation);

}  // namespace sardonyx::cpu
