#pragma once

// Indices are the user's data, so they are checked on every run, a block at a time, before anything is moved.

#include <cstddef>
#include <cstdint>

#include "sardonyx/dtype.h"

namespace sardonyx::cpu {

/// The positions that are worked out at once, on the stack.
inline constexpr int64_t kIndexBlock = 512;

/// An operand of int32 or int64.
struct Indices {
  DType dtype;
  const std::byte* data;

  /// Turns `count` indices, from `first` on, into positions on an axis of `size`. Negative ones count from
  /// the end. Throws if one is out of range.
  void resolve(int64_t first, int64_t count, int64_t size, int64_t* positions) const;
  int64_t position(int64_t index, int64_t size) const {
    int64_t result = 0;
    resolve(index, 1, size, &result);
    return result;
  }
};

[[noreturn]] void refuse_index(int64_t index, int64_t size);

}  // namespace sardonyx::cpu
