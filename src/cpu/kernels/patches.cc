#include "cpu/kernels/patches.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/patches.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
HWY_INLINE void copy_columns(D d, const float* from, int64_t from_stride, int64_t length, int64_t count, float* to,
                             int64_t to_stride) {
  for (int64_t i = 0; i < length; i += static_cast<int64_t>(hn::Lanes(d))) {
    _Pragma("GCC unroll 4") for (int64_t run = 0; run < count; ++run) {
      hn::StoreU(hn::LoadU(d, from + run * from_stride + i), d, to + run * to_stride + i);
    }
  }
}

void copy_short_runs(const float* from, int64_t from_stride, int64_t length, int64_t count, float* to,
                     int64_t to_stride) {
  // Narrow vectors cross fewer cache lines.
  if (length <= 4) return copy_columns(hn::CappedTag<float, 4>(), from, from_stride, length, count, to, to_stride);
  copy_columns(hn::CappedTag<float, 8>(), from, from_stride, length, count, to, to_stride);
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(copy_short_runs);

void copy_runs(const float* from, int64_t from_stride, int64_t length, int64_t count, float* to,
               int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(copy_short_runs)(from, from_stride, length, count, to, to_stride);
}

}  // namespace sardonyx::cpu
#endif
