#include "cpu/kernels/pool_planes.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/pool_planes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/larger-inl.h"
#include "cpu/kernels/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

/// Minus zero changes no sum, not even its sign.
template <bool kLargest>
constexpr float kPadding = kLargest ? -std::numeric_limits<float>::infinity() : -0.0F;

template <int kStride, class D>
HWY_INLINE hn::Vec<D> load_spaced(D d, const float* from) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kStride == 2 && kLanesOf<D> > 1)
    return hn::ConcatEven(d, hn::LoadU(d, from + kLanesOf<D>), hn::LoadU(d, from));
#endif
  return hn::LoadU(d, from);
}

/// Each of `width` outputs joins `taps` inputs, at least one, that lie `step` apart.
template <bool kLargest, int kStride, class D>
HWY_INLINE void join_taps(D d, const float* from, int64_t taps, int64_t step, int64_t width, float* out) {
  const auto with_taps = [&](auto count) HWY_ATTR {
    map_row(d, width, out, [&](int64_t i) HWY_ATTR {
      auto joined = load_spaced<kStride>(d, from + i * kStride);
      for (int64_t tap = 1; tap < count; ++tap) {
        const auto value = load_spaced<kStride>(d, from + i * kStride + tap * step);
        joined = kLargest ? larger(d, joined, value) : hn::Add(joined, value);
      }
      return joined;
    });
  };
  if (taps == 2) return with_taps(std::integral_constant<int64_t, 2>());
  if (taps == 3) return with_taps(std::integral_constant<int64_t, 3>());
  with_taps(taps);
}

template <bool kLargest>
HWY_NOINLINE void join_lines(const PlanePool& job, Interval lines, float* room) {
  const Axis y = job.y;
  const int64_t width = job.x.input;
  const int64_t padded = job.padded_width();
  if (width == 0) return;
  with_tag_for<float>(width, [&](auto d) HWY_ATTR {
    const float* plane = job.in + lines.first / y.output * y.input * width;
    float* out = room + job.x.before;
    for (int64_t left = lines.size(), line = lines.first % y.output; left > 0; --left, out += padded) {
      const Interval taps = y.taps_inside(line);
      if (taps.size() == 0) {
        std::fill_n(out, width, kPadding<kLargest>);
      } else {
        join_taps<kLargest, 1>(d, plane + (y.start(line) + taps.first * y.dilation) * width, taps.size(),
                               std::min(y.dilation, y.input) * width, width, out);
      }
      if (++line < y.output) continue;
      line = 0;
      plane += y.input * width;
    }
  });
}

template <bool kLargest, int kStride>
HWY_NOINLINE void slide_windows(const PlanePool& job, Interval lines, const float* room) {
  const Axis x = job.x;
  const int64_t padded = job.padded_width();
  with_tag_for<float>(x.output, [&](auto d) HWY_ATTR {
    for (int64_t i = 0; i < lines.size(); ++i) {
      join_taps<kLargest, kStride>(d, room + i * padded, x.taps, x.dilation, x.output,
                                   job.out + (lines.first + i) * x.output);
    }
  });
}

void divide_sums(const PlanePool& job, Interval lines) {
  const int64_t width = job.x.output;
  const float* across = job.x_divisors.data();
  with_tag_for<float>(width, [&](auto d) HWY_ATTR {
    int64_t within = lines.first % job.y.output;
    for (int64_t line = lines.first; line < lines.last; ++line) {
      float* sums = job.out + line * width;
      const auto down = hn::Set(d, job.y_divisors[within]);
      map_row(d, width, sums, [&](int64_t i) HWY_ATTR {
        return hn::Div(hn::LoadU(d, sums + i), hn::Mul(down, hn::LoadU(d, across + i)));
      });
      if (++within == job.y.output) within = 0;
    }
  });
}

template <bool kLargest>
void pool_bands(const PlanePool& job, Interval lines, int64_t band, float* room) {
  std::fill_n(room, std::min(band, lines.size()) * job.padded_width(), kPadding<kLargest>);
  for (int64_t first = lines.first; first < lines.last; first += band) {
    const Interval part{first, std::min(first + band, lines.last)};
    join_lines<kLargest>(job, part, room);
    (job.x.stride == 1 ? slide_windows<kLargest, 1> : slide_windows<kLargest, 2>)(job, part, room);
    if (!job.x_divisors.empty()) divide_sums(job, part);
  }
}

void pool_any(const PlanePool& job, Interval lines, int64_t band, float* room) {
  (job.largest ? pool_bands<true> : pool_bands<false>)(job, lines, band, room);
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(pool_any);

void pool_planes(const PlanePool& job, Interval lines, int64_t band, float* room) {
  HWY_DYNAMIC_DISPATCH(pool_any)(job, lines, band, room);
}

}  // namespace sardonyx::cpu
#endif
