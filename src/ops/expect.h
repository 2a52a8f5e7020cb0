#pragma once

#include <algorithm>

#include "ir/infer.h"

namespace sardonyx {

/// For shape rules: throws, naming `what`, if the input is there and cannot have this dtype and shape.
inline void expect_input(const Infer& s, size_t index, const char* what, DType dtype, const Dims& dims) {
  if (!s.has(index)) return;
  const Type& type = s.in(index);
  require(type.dtype == dtype && std::ranges::equal(type.dims, dims, may_equal), "{} must be {}, but is {}",
          what, Type::tensor(dtype, dims), type);
}

}  // namespace sardonyx
