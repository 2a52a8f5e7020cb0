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
  hn::StoreU(hn::TruncateTo(bytes, hn::Add(rounded, hn::Set(bits, static_cast<uint32_t>(rounding.zero)))),
             bytes, out);
}

/// Writes `count` bytes, whose steps `steps_at(d, i)` gives.
template <class Steps>
HWY_INLINE void store_row(int64_t count, const Rounding& rounding, uint8_t* out, Steps steps_at) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX2
  // Saturating packs narrow four vectors at once. What is too low for an int32, or NaN, becomes the lowest
  // one.
  const __m256 high = _mm256_set1_ps(rounding.high);
  const __m256i zero = _mm256_set1_epi16(static_cast<int16_t>(rounding.zero + rounding.flip));
  const int lowest = _mm_cvtss_si32(_mm_set_ss(rounding.low)) + rounding.zero + rounding.flip;
  const __m256i low = _mm256_set1_epi8(static_cast<char>(lowest));
  const __m256i flip = _mm256_set1_epi8(static_cast<char>(rounding.flip));
  const auto rounded = [&](int64_t at) HWY_ATTR {
    return _mm256_cvtps_epi32(_mm256_min_ps(high, steps_at(Whole(), at).raw));
  };
  const auto halves = [&](int64_t at) HWY_ATTR {
    return _mm256_adds_epi16(_mm256_packs_epi32(rounded(at), rounded(at + kLanes)), zero);
  };
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const __m256i bytes =
        _mm256_xor_si256(_mm256_max_epu8(_mm256_packus_epi16(halves(i), halves(i + 2 * kLanes)), low), flip);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + i),
                        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
#endif
  for (; i + kLanes <= count; i += kLanes) store_bytes(Whole(), steps_at(Whole(), i), rounding, out + i);
  for (; i < count; ++i) store_bytes(Single(), steps_at(Single(), i), rounding, out + i);
}

template <Stage kLast, bool kRowTerm>
HWY_FLATTEN void finish_rows(const StripFinish& f, const int32_t* sums, int64_t rows, int64_t columns) {
  // Copies, which stores of bytes cannot be taken to change.
  const Rounding rounding = f.rounding;
  const Rounding total_rounding = f.total_rounding;
  const float y_scale = f.y_scale;
  const float addend_scale = f.addend_scale;
  const float total_scale = f.total_scale;
  const int addend_zero = f.addend_zero + rounding.flip;
  for (int64_t r = 0; r < rows; ++r, sums += kStripColumns) {
    const int32_t row_sum = kRowTerm ? f.row_sums[r] : 0;
    const uint8_t* addend = kLast == Stage::kTotal ? f.addend + r * f.stride : nullptr;
    const auto sum_at = [&](auto d, int64_t c) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> di;
      const auto sum = hn::Add(hn::Load(di, sums + c), hn::Load(di, f.column_terms + c));
      return kRowTerm ? hn::Sub(sum, hn::Mul(hn::Load(di, f.weight_zeros + c), hn::Set(di, row_sum))) : sum;
    };
    const auto real_at = [&](auto d, int64_t c) HWY_ATTR {
      return hn::Add(hn::Mul(hn::ConvertTo(d, sum_at(d, c)), hn::Load(d, f.scales + c)),
                     hn::Load(d, f.biases + c));
    };
    const auto total_at = [&](auto d, int64_t c) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> di;
      const auto y = hn::Sub(clamp_and_round(d, real_at(d, c), rounding), hn::Set(d, kRounder));
      const auto bytes = hn::PromoteTo(di, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), addend + c));
      const auto other =
          hn::ConvertTo(d, hn::Sub(hn::Xor(bytes, hn::Set(di, rounding.flip)), hn::Set(di, addend_zero)));
      const auto total = hn::Add(hn::Mul(y, hn::Set(d, y_scale)), hn::Mul(other, hn::Set(d, addend_scale)));
      return hn::Div(total, hn::Set(d, total_scale));
    };

    if constexpr (kLast == Stage::kQuantized) {
      store_row(columns, rounding, reinterpret_cast<uint8_t*>(f.out) + r * f.stride, real_at);
    } else if constexpr (kLast == Stage::kTotal) {
      store_row(columns, total_rounding, reinterpret_cast<uint8_t*>(f.out) + r * f.stride, total_at);
    } else {
      float* out = reinterpret_cast<float*>(f.out) + r * f.stride;
      const auto store = [&](auto d, int64_t c) HWY_ATTR {
        hn::StoreU(kLast == Stage::kSum ? hn::BitCast(d, sum_at(d, c)) : real_at(d, c), d, out + c);
      };
      int64_t c = 0;
      for (; c + kLanes <= columns; c += kLanes) store(Whole(), c);
      for (; c < columns; ++c) store(Single(), c);
    }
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
  const int64_t c =
      sum_taps<T, 1>(d, strip, sum_taps<T, 2>(d, strip, sum_taps<T, 4>(d, strip, 0, sums), sums), sums);
  sum_taps<T, 1>(hn::CappedTag<int32_t, 1>(), strip, c, sums);
}

}  // namespace

void quantize_bytes(const float* x, int64_t count, float scale, Rounding rounding, uint8_t* out) {
  store_row(count, rounding, out,
            [&](auto d, int64_t i) HWY_ATTR { return hn::Div(hn::LoadU(d, x + i), hn::Set(d, scale)); });
}

void look_up_bytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* out) {
  int64_t i = 0;
#if HWY_TARGET <= HWY_AVX2
  // A shuffle looks among 16 entries, and gives zero where the index has its top bit set. Narrower vectors
  // would be no quicker than the plain loop.
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t kBytes = hn::MaxLanes(d);
  for (; i + kBytes <= count; i += kBytes) {
    auto index = hn::LoadU(d, x + i);
    auto entry = hn::Zero(d);
    for (int first = 0; first < 256; first += 16) {
      entry = hn::Or(entry, hn::TableLookupBytesOr0(hn::LoadDup128(d, table + first),
                                                    hn::SaturatedAdd(index, hn::Set(d, 0x70))));
      index = hn::Sub(index, hn::Set(d, 16));
    }
    hn::StoreU(entry, d, out + i);
  }
#endif
  for (; i < count; ++i) out[i] = table[x[i]];
}

void finish_strip(const StripFinish& finish, const int32_t* sums, int64_t rows, int64_t columns) {
  (finish.row_sums != nullptr ? finish_up_to_stage<true> : finish_up_to_stage<false>)(finish, sums, rows,
                                                                                      columns);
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
HWY_EXPORT(look_up_bytes);

void look_up_bytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(look_up_bytes)(x, count, table, out);
}

void quantize_bytes(const float* x, int64_t count, float scale, Rounding rounding, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(quantize_bytes)(x, count, scale, rounding, out);
}

void finish_strip(const StripFinish& finish, const int32_t* sums, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(finish_strip)(finish, sums, rows, columns);
}

void sum_depthwise(const DepthwiseStrip& strip, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(sum_depthwise)(strip, sums);
}

}  // namespace sardonyx::cpu
#endif
