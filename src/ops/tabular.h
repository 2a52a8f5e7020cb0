#pragma once

// The primitives of classical models, other than trees: categories, maps and pairwise classifiers.

#include <memory>

#include "ir/builder.h"

namespace sardonyx {

/// The int64 position of each element among the keys, or the number of keys if it is not there. The last of
/// equal keys counts, and NaN equals NaN.
struct Lookup {
  static const OpDef def;
  std::shared_ptr<const Constant> keys;  ///< Of the input's dtype.
  bool strict = false;                   ///< An element that is not there is an error.

  bool operator==(const Lookup&) const = default;
};

/// (keys, rows): a sequence with a map from the keys to each row of a matrix.
struct ZipMap {
  static const OpDef def;
  bool operator==(const ZipMap&) const = default;
};

/// A map's keys and values as two vectors, sorted by key.
struct UnzipMap {
  static const OpDef def;
  DType key_dtype = DType::kInt64;

  bool operator==(const UnzipMap&) const = default;
};

/// [rows, pairs] to [rows, classes], in float32: the probability of each class, from those that class i beats
/// class j for each i < j in order. It is the second method of Wu, Lin and Weng (2004), as libsvm has it.
struct CouplePairs {
  static const OpDef def;
  int64_t classes = 0;

  bool operator==(const CouplePairs&) const = default;
};

}  // namespace sardonyx
