#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// Of each square matrix in [..., n, n].
struct Determinant {
  static const OpDef def;
  bool operator==(const Determinant&) const = default;
};

}  // namespace sardonyx
