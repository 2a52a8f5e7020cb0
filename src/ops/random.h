#pragma once

#include <optional>

#include "ir/builder.h"

namespace sardonyx {

/// (shape, key): new float32s or doubles in [0, 1) on each run. With a seed, every session gives the same
/// series. The key is one int64, and may be absent. With it, the result depends only on the seed and the key.
struct Uniform {
  static const OpDef def;
  DType dtype = DType::kFloat32;
  std::optional<uint64_t> seed;

  bool operator==(const Uniform&) const = default;
};

/// (bounds [rows, n], values [rows, m]): how many of its row's ascending bounds are at most each value, as
/// int64s.
struct SearchSorted {
  static const OpDef def;
  bool operator==(const SearchSorted&) const = default;
};

/// Doubles if `dtype` is that, and otherwise float32s.
Val uniform(Val shape, DType dtype, std::optional<uint64_t> seed);
/// The same, from the standard normal distribution.
Val normal(Val shape, DType dtype, std::optional<uint64_t> seed);

}  // namespace sardonyx
