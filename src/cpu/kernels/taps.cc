#include "cpu/kernels/taps.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/taps.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// kVectors of one pixel's channels, from `channel` on.
template <bool kLargest, int kVectors, class D, class T>
HWY_INLINE void blend_channels(D d, const Tap<T>* taps, int64_t count, int64_t channel, T* out) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
  hn::Vec<D> sums[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    sums[v] = hn::Mul(hn::Set(d, taps[0].weight), hn::LoadU(d, taps[0].pixel + channel + v * kLanes));
  }
  for (int64_t t = 1; t < count; ++t) {
    const auto weight = hn::Set(d, taps[t].weight);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const auto value = hn::LoadU(d, taps[t].pixel + channel + v * kLanes);
      if constexpr (kLargest) {
        const auto term = hn::Mul(weight, value);
        sums[v] = hn::IfThenElse(hn::Or(hn::Gt(term, sums[v]), hn::IsNaN(term)), term, sums[v]);
      } else {
        sums[v] = hn::MulAdd(weight, value, sums[v]);
      }
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, out + channel + v * kLanes);
}

/// Takes the widest vector that the channels fill. The last one overlaps the one before it.
template <bool kLargest, size_t kLanes, class T>
void blend(const Tap<T>* taps, int64_t count, int64_t pixels, int64_t channels, T* out) {
  constexpr auto kStep = static_cast<int64_t>(kLanes);
  if constexpr (kLanes > 1) {
    if (channels < kStep) return blend<kLargest, kLanes / 2>(taps, count, pixels, channels, out);
  }
  const hn::CappedTag<T, kLanes> d;
  for (int64_t pixel = 0; pixel < pixels; ++pixel, taps += count, out += channels) {
    int64_t channel = 0;
    if constexpr (kLanes == HWY_LANES(T)) {
      for (; channel + 4 * kStep <= channels; channel += 4 * kStep)
        blend_channels<kLargest, 4>(d, taps, count, channel, out);
    }
    for (; channel < channels; channel += kStep) {
      blend_channels<kLargest, 1>(d, taps, count, std::min(channel, channels - kStep), out);
    }
  }
}

void blend_floats(const Tap<float>* taps, int64_t count, int64_t pixels, int64_t channels, bool largest,
                  float* out) {
  (largest ? blend<true, HWY_LANES(float), float>
           : blend<false, HWY_LANES(float), float>)(taps, count, pixels, channels, out);
}

void blend_doubles(const Tap<double>* taps, int64_t count, int64_t pixels, int64_t channels, bool largest,
                   double* out) {
  (largest ? blend<true, HWY_LANES(double), double>
           : blend<false, HWY_LANES(double), double>)(taps, count, pixels, channels, out);
}

bool overlaps_any(const Box& box, const BoxBlock* others, int64_t blocks, float limit) {
  const hn::CappedTag<float, BoxBlock::kBoxes> d;
  const auto area = hn::Set(d, (box.bottom - box.top) * (box.right - box.left));
  for (const BoxBlock* block = others; block < others + blocks; ++block) {
    for (size_t i = 0; i < BoxBlock::kBoxes; i += hn::Lanes(d)) {
      const auto top = hn::LoadU(d, block->top + i);
      const auto left = hn::LoadU(d, block->left + i);
      const auto bottom = hn::LoadU(d, block->bottom + i);
      const auto right = hn::LoadU(d, block->right + i);
      const auto height = hn::Sub(hn::Min(bottom, hn::Set(d, box.bottom)), hn::Max(top, hn::Set(d, box.top)));
      const auto width = hn::Sub(hn::Min(right, hn::Set(d, box.right)), hn::Max(left, hn::Set(d, box.left)));
      const auto shared = hn::Mul(hn::ZeroIfNegative(height), hn::ZeroIfNegative(width));
      const auto either = hn::Sub(hn::Add(area, hn::Mul(hn::Sub(bottom, top), hn::Sub(right, left))), shared);
      if (!hn::AllFalse(d, hn::Gt(hn::Div(shared, either), hn::Set(d, limit)))) return true;
    }
  }
  return false;
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(blend_floats);
HWY_EXPORT(blend_doubles);
HWY_EXPORT(overlaps_any);

void blend_taps(const Tap<float>* taps, int64_t count, int64_t pixels, int64_t channels, bool largest,
                float* out) {
  HWY_DYNAMIC_DISPATCH(blend_floats)(taps, count, pixels, channels, largest, out);
}

void blend_taps(const Tap<double>* taps, int64_t count, int64_t pixels, int64_t channels, bool largest,
                double* out) {
  HWY_DYNAMIC_DISPATCH(blend_doubles)(taps, count, pixels, channels, largest, out);
}

bool overlaps_any(const Box& box, const BoxBlock* others, int64_t blocks, float limit) {
  return HWY_DYNAMIC_DISPATCH(overlaps_any)(box, others, blocks, limit);
}

}  // namespace sardonyx::cpu
#endif
