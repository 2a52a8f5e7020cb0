#pragma once

#include "base/chain.h"

namespace sardonyx {

/// The comparison by which a gradient picks a slope, such as Relu's. It is kLess to every kernel, but passes
/// can tell it from a model's own: at a kink either slope is right, so it needs no exact operands.
inline constexpr MathOp kPicksSlope{Math::kLess, 1};

}  // namespace sardonyx
