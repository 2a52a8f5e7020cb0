#include "cpu/kernels/round_rows.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/kernels/attention.h"
#include "cpu/kernels/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/round_rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;

/// What to multiply a row by. `largest` is its greatest magnitude, which is finite and not tiny.
float factor_for(const float* row, int64_t depth, float largest) {
  const Tag d;
  const auto unit = hn::Set(d, 1 / largest);
  const auto add = [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); };
  const auto squares = fold_row(d, depth, hn::Zero(d), add, [&](int64_t i) HWY_ATTR {
    const auto x = hn::Mul(hn::LoadU(d, row + i), unit);
    return hn::Mul(x, x);
  });
  // Rounding may lengthen the row by half a step in each element, and the sum of squares is itself inexact.
  const float length = 46'300 - std::sqrt(static_cast<float>(depth)) / 2;
  return std::min(32'767.0F, length / std::sqrt(fold_lanes(d, squares, add))) / largest;
}

void round_all(const float* rows, int64_t count, int64_t depth, float* rounded, int64_t rounded_stride) {
  const Tag d;
  const hn::Rebind<int16_t, Tag> narrow;
  const FlushDenormals flush;
  for (int64_t r = 0; r < count; ++r, rows += depth, rounded += rounded_stride) {
    const float largest = largest_magnitude(rows, 0, 1, depth);
    const bool in_range = largest > 1e-30F && largest < 1e37F;
    const float factor = in_range ? factor_for(rows, depth, largest) : 0;
    const int64_t pairs = rounded_size(depth) - 1;
    rounded[pairs - 1] = 0;
    rounded[pairs] = in_range ? 1 / factor : largest < 1 ? 0 : std::numeric_limits<float>::quiet_NaN();
    for (int64_t start = 0; start < depth; start += kLanesOf<Tag>) {
      const int64_t i = std::min(start, depth - kLanesOf<Tag>);
      hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(hn::Mul(hn::LoadU(d, rows + i), hn::Set(d, factor)))),
                 narrow, reinterpret_cast<int16_t*>(rounded) + i);
    }
  }
}

bool takes_rounded() { return HWY_TARGET <= HWY_AVX2; }

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(round_all);
HWY_EXPORT(takes_rounded);

void round_rows(const float* rows, int64_t count, int64_t depth, float* rounded, int64_t rounded_stride) {
  HWY_DYNAMIC_DISPATCH(round_all)(rows, count, depth, rounded, rounded_stride);
}

bool gemm_takes_rounded() { return HWY_DYNAMIC_DISPATCH(takes_rounded)(); }

}  // namespace sardonyx::cpu
#endif
