#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// (buffer, past, fresh, update, starts): `past` and `fresh` joined along `axis`, with the update, if any,
/// written over that as by WriteWindow. The second output is the joined length.
///
/// The past's elements are read from the front of `buffer`, and `past` gives only its shape. Usually the two
/// are one tensor. A stream passes a longer buffer, which allows the step to write into it: if the fresh rows
/// fit, the result is that buffer itself, spare room and all.
struct GrowCache {
  enum Input : uint8_t { kBuffer, kPast, kFresh, kUpdate, kStarts };

  static const OpDef def;
  int axis = 0;

  bool operator==(const GrowCache&) const = default;
};

inline bool grows_in_place(int64_t capacity, int64_t past, int64_t length) {
  return capacity > past && capacity >= length;
}

}  // namespace sardonyx
