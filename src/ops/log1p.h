#pragma once

#include "ops/elementwise.h"

namespace sardonyx {

/// log(1 + x), accurate near zero too: the quotient undoes what rounding did to the sum.
inline Val log1p(Val x) {
  const Val sum = x + 1;
  const Val is_exact = equal(sum, 1) | equal(x, std::numeric_limits<double>::infinity());
  return where(is_exact, x, log(sum) * (x / (sum - 1)));
}

}  // namespace sardonyx
