#pragma once

#include "sardonyx/signature.h"

namespace sardonyx {

/// Throws, naming the input, unless the value has the declared kind, element type, rank and fixed sizes.
/// Compiled programs rely on those. Axes that only share a name may differ.
void check_input(const ValueInfo& declared, const Value& value);

}  // namespace sardonyx
