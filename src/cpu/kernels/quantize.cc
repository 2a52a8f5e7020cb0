#include "cpu/kernels/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/quantize.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Stage = StripFinish::Stage;

using Whole = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
constexpr int64_t kLanes = hn::MaxLanes(Whole());

/// Adding this to a small float rounds it to an integer, which then stands in the low bits.
constexpr float kRounder = 0x1.8p23F;

template <class D>
HWY_INLINE hn::Vec<D> clamp_and_round(D d, hn::Vec<D> steps, const Rounding& rounding) {
  const auto low = hn::Set(d, rounding.low);
#if HWY_TARGET <= HWY_SSE4
  const auto raised = hn::Max(steps, low);  // which is its second operand for NaN
#else
  const auto raised = hn::IfThenElse(hn::Gt(steps, low), steps, low);
#endif
  return hn::Add(hn::Min(raised, hn::Set(d, rounding.high)), hn::Set(d, kRounder));
}

template <class D>
HWY_INLINE void store_bytes(D d, hn::Vec<D> steps, const Rounding& rounding, uint8_t* out) {
  const hn::RebindToUnsigned<D> bits;
  const hn::Rebind<uint8_t, D> bytes;
  const auto rounded = hn::BitCast(bits, clamp_and_round(d, steps, rounding));
  hn::StoreU(hn::TruncateTo(bytes, hn::Add(rounded, hn::Set(bits, static_cast<uint32_t>(rounding.zero)))), bytes, out);
}

/// The scalars of a StripFinish, copied so that stores of bytes cannot be taken to change them.
struct Scalars {
  Rounding rounding;
  Rounding total_rounding;
  float y_scale;
  float addend_scale;
  float total_scale;
  int addend_zero;
  int flip;
  const uint8_t* addend;
  std::byte* out;
};

template <Stage kLast, bool kRowTerm, class D>
HWY_INLINE void finish_lanes(D d, const StripFinish& f, const Scalars& s, const int32_t* sums, int32_t row_sum,
                             int64_t c, int64_t at) {
  const hn::RebindToSigned<D> di;
  auto sum = hn::Add(hn::Load(di, sums + c), hn::Load(di, f.column_terms + c));
  if constexpr (kRowTerm) sum = hn::Sub(sum, hn::Mul(hn::Load(di, f.weight_zeros + c), hn::Set(di, row_sum)));
  if constexpr (kLast == Stage::kSum) return hn::StoreU(sum, di, reinterpret_cast<int32_t*>(s.out) + at);

  const auto real = hn::Add(hn::Mul(hn::ConvertTo(d, sum), hn::Load(d, f.scales + c)), hn::Load(d, f.biases + c));
  if constexpr (kLast == Stage::kReal) return hn::StoreU(real, d, reinterpret_cast<float*>(s.out) + at);
  uint8_t* out = reinterpret_cast<uint8_t*>(s.out) + at;
  if constexpr (kLast == Stage::kQuantized) return store_bytes(d, real, s.rounding, out);

  const auto y = hn::Sub(clamp_and_round(d, real, s.rounding), hn::Set(d, kRounder));
  const auto bytes = hn::PromoteTo(di, hn::LoadU(hn::Rebind<uint8_t, D>(), s.addend + at));
  const auto addend = hn::ConvertTo(d, hn::Sub(hn::Xor(bytes, hn::Set(di, s.flip)), hn::Set(di, s.addend_zero)));
  const auto total = hn::Add(hn::Mul(y, hn::Set(d, s.y_scale)), hn::Mul(addend, hn::Set(d, s.addend_scale)));
  store_bytes(d, hn::Div(total, hn::Set(d, s.total_scale)), s.total_rounding, out);
}

template <Stage kLast, bool kRowTerm>
void finish_rows(const StripFinish& f, const int32_t* sums, int64_t rows, int64_t columns) {
  const Scalars s{f.rounding,    f.total_rounding, f.y_scale, f.addend_scale, f.total_scale,
                  f.addend_zero, f.flip,           f.addend,  f.out};
  for (int64_t r = 0; r < rows; ++r, sums += kStripColumns) {
    const int32_t row_sum = kRowTerm ? f.row_sums[r] : 0;
    const int64_t first = r * f.stride;
    int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes) finish_lanes<kLast, kRowTerm>(Whole(), f, s, sums, row_sum, c, first + c);
    for (; c < columns; ++c) finish_lanes<kLast, kRowTerm>(Single(), f, s, sums, row_sum, c, first + c);
  }
}

template <bool kRowTerm>
void finish_up_to_stage(const StripFinish& f, const int32_t* sums, int64_t rows, int64_t columns) {
  switch (f.last) {
    case Stage::kSum: return finish_rows<Stage::kSum, kRowTerm>(f, sums, rows, columns);
    case Stage::kReal: return finish_rows<Stage::kReal, kRowTerm>(f, sums, rows, columns);
    case Stage::kQuantized: return finish_rows<Stage::kQuantized, kRowTerm>(f, sums, rows, columns);
    case Stage::kTotal: return finish_rows<Stage::kTotal, kRowTerm>(f, sums, rows, columns);
  }
}

/// Sums as many groups of kVectors as fit from column `c` on, and returns the column after them.
template <class T, int kVectors, class D>
int64_t sum_taps(D d, const DepthwiseStrip strip, int64_t c, int32_t* sums) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  for (; c + kVectors * kStep <= strip.columns; c += kVectors * kStep) {
    for (int64_t r = 0; r < strip.rows; ++r) {
      hn::Vec<D> sum[kVectors];
#pragma GCC unroll 4
      for (auto& each : sum) each = hn::Zero(d);
      for (int64_t tap = 0; tap < strip.taps; ++tap) {
        const T* x = reinterpret_cast<const T*>(strip.pixels[r * strip.taps + tap]) + strip.channel + c;
        const int32_t* w = strip.weights + tap * kStripColumns + c;
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const auto inputs = hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), x + v * kStep));
          sum[v] = hn::Add(sum[v], hn::Mul(inputs, hn::Load(d, w + v * kStep)));
        }
      }
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) hn::Store(sum[v], d, sums + r * kStripColumns + c + v * kStep);
    }
  }
  return c;
}

template <class T>
void sum_depthwise_of(const DepthwiseStrip& strip, int32_t* sums) {
  const hn::ScalableTag<int32_t> d;
  const int64_t c = sum_taps<T, 1>(d, strip, sum_taps<T, 2>(d, strip, sum_taps<T, 4>(d, strip, 0, sums), sums), sums);
  sum_taps<T, 1>(hn::CappedTag<int32_t, 1>(), strip, c, sums);
}

}  // namespace

void quantize_bytes(const float* x, int64_t count, float scale, Rounding rounding, uint8_t* out) {
  const auto convert = [&](auto d, int64_t i) HWY_ATTR {
    store_bytes(d, hn::Div(hn::LoadU(d, x + i), hn::Set(d, scale)), rounding, out + i);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) convert(Whole(), i);
  for (; i < count; ++i) convert(Single(), i);
}

void finish_strip(const StripFinish& finish, const int32_t* sums, int64_t rows, int64_t columns) {
  (finish.row_sums != nullptr ? finish_up_to_stage<true> : finish_up_to_stage<false>)(finish, sums, rows, columns);
}

void sum_depthwise(const DepthwiseStrip& strip, int32_t* sums) {
  (strip.is_signed ? sum_depthwise_of<int8_t> : sum_depthwise_of<uint8_t>)(strip, sums);
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(quantize_bytes);
HWY_EXPORT(finish_strip);
HWY_EXPORT(sum_depthwise);

void quantize_bytes(const float* x, int64_t count, float scale, Rounding rounding, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(quantize_bytes)(x, count, scale, rounding, out);
}

void finish_strip(const StripFinish& finish, const int32_t* sums, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(finish_strip)(finish, sums, rows, columns);
}

void sum_depthwise(const DepthwiseStrip& strip, int32_t* sums) { HWY_DYNAMIC_DISPATCH(sum_depthwise)(strip, sums); }

}  // namespace sardonyx::cpu
#endif
