#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// (x, length): the discrete Fourier transform of each signal in [..., samples, parts], which is cut or
/// padded with zeros to the length. Real numbers have one part, and complex ones two.
struct Fourier {
  static const OpDef def;
  bool inverse = false;
  /// The spectrum has only its first length / 2 + 1 values, and the inverse's result is real.
  bool onesided = false;

  bool operator==(const Fourier&) const = default;
};

}  // namespace sardonyx
