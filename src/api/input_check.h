#pragma once

#include "sardonyx/signature.h"

namespace sardonyx {

/// Throws, naming the input, unless the value has the declared kind, element type, rank and fixed sizes.
/// Compiled programs rely on those. Axes that only share a name may differ.
void check_input(const ValueInfo& declared, const Value& value);

/// Where the name stands in `all`. Throws if nowhere, listing the first `listed` as the model's `role`s.
size_t index_of(std::string_view name, std::span<const ValueInfo> all, size_t listed, const char* role);

}  // namespace sardonyx
