#pragma once

#include "passes/pattern.h"

namespace sardonyx::cpu {

/// Pools the planes of a channels-first image as they lie, where no neighbour has cancelled either of the
/// transposes around a Pool.
Rule planar_pool_rule();

}  // namespace sardonyx::cpu
