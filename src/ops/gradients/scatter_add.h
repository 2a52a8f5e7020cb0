#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// The inverse of `gather(sum, indices, axis)`: `sum`, with `slices` added where they would have been read.
Val scatter_add(Val sum, Val indices, int axis, Val slices);

}  // namespace sardonyx
