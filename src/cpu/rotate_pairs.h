#pragma once

#include "passes/pattern.h"

namespace sardonyx::cpu {

/// Rules that make a rotary position embedding of float32s one pass, with the same bits. They must come
/// before elementwise nodes are fused.
Rules rotation_rules();

}  // namespace sardonyx::cpu
