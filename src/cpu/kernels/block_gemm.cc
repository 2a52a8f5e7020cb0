#include "cpu/kernels/block_gemm.h"

#include <algorithm>
#include <cstring>

#include "cpu/kernels/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/block_gemm.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

#include "cpu/kernels/integer_lanes-inl.h"
#include "cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using tile::Floats;
using tile::kLanes;
using tile::kPanelVectors;
using tile::kWidth;
using tile::Vector;

/// The elements that share a scale in a row of bytes. The sums of their products still fit 16 bits.
constexpr int64_t kMostGrouped = 32;
/// Beyond this, the factors of `ready_floats` could overflow.
constexpr float kLargestSum = 1e25F;
constexpr int64_t kFloatsPerLine = 16;

HWY_INLINE Lanes32 load_words(const float* words) {
  return hn::BitCast(LaneTag(), hn::LoadU(Floats(), words));
}

HWY_INLINE Vector field(Lanes32 words, int shift, int bits) {
  return hn::ConvertTo(Floats(),
                       hn::And(hn::ShiftRightSame(words, shift), hn::Set(LaneTag(), (1 << bits) - 1)));
}

template <int kBits>
HWY_INLINE Vector zero_point(const BlockWeights& w, int64_t block, int vector) {
  if (w.zero_points.data == nullptr) return hn::Set(Floats(), 1 << (kBits - 1));
  const float* first = w.zero_points.data + vector * kLanes;
  if (!w.packed_zero_points) return hn::LoadU(Floats(), first + block * kWidth);
  const int64_t bit = block * kBits;
  return field(load_words(first + (bit >> 5) * kWidth), static_cast<int>(bit & 31), kBits);
}

/// Panels follow each other, so this runs on into the next.
HWY_INLINE void prefetch_row(const float* row, int64_t ahead) {
  SARDONYX_UNROLLED for (int64_t i = 0; i < kWidth; i += kFloatsPerLine) __builtin_prefetch(row + ahead + i);
}

template <int kBits>
void dequantize(const BlockWeights& w, int64_t first, int64_t depth, float* panel) {
  constexpr int kPerWord = 32 / kBits;
  const Floats d;
  for (int64_t k = first; k < first + depth; k += kPerWord, panel += kPerWord * kWidth) {
    const int64_t block = k >> __builtin_ctzll(static_cast<uint64_t>(w.block));
    const float* row = w.codes.data + k / kPerWord * kWidth;
    prefetch_row(row, w.codes.panel_stride);
    SARDONYX_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
      const Lanes32 words = load_words(row + v * kLanes);
      const Vector zero = zero_point<kBits>(w, block, v);
      const Vector scale = hn::LoadU(d, w.scales.data + block * kWidth + v * kLanes);
      SARDONYX_UNROLLED for (int j = 0; j < kPerWord; ++j) {
        hn::StoreU(hn::Mul(hn::Sub(field(words, j * kBits, kBits), zero), scale), d,
                   panel + j * kWidth + v * kLanes);
      }
    }
  }
}

void dequantize_any(const BlockWeights& w, int64_t first, int64_t depth, float* panel) {
  (w.bits == 2 ? dequantize<2> : w.bits == 4 ? dequantize<4> : dequantize<8>)(w, first, depth, panel);
}

using RowTag = hn::CappedTag<float, 16>;
constexpr auto kRowLanes = static_cast<int64_t>(hn::MaxLanes(RowTag()));

/// Sixteen elements from `first` on, where those past the row's end are zeros.
HWY_INLINE const float* sixteen(const float* row, int64_t depth, int64_t first, float (&spare)[16]) {
  if (first + 16 <= depth) return row + first;
  std::fill_n(spare, 16, 0.0F);
  if (first < depth) std::copy(row + first, row + depth, spare);
  return spare;
}

/// A code is masked where it lies in its word, and not shifted, so the row's element makes up for its place.
/// Only the top code is shifted down, as it would be taken for a sign. All products come out 2^32 too large.
/// Each block's elements are followed by their sum.
bool ready_floats(const BlockWeights& w, const float* row, int64_t depth, float* readied) {
  const RowTag d;
  float factors[16];
  for (int i = 0; i < 16; ++i) {
    const int shift = i * w.bits % 32;
    factors[i] = static_cast<float>(uint64_t{1} << (shift + w.bits == 32 ? 32 : 32 - shift));
  }
  auto magnitude = hn::Zero(d);
  for (int64_t block = 0; block < w.blocks; ++block) {
    auto sum = hn::Zero(d);
    for (int64_t k = 0; k < w.block; k += 16, readied += 16) {
      float spare[16];
      const float* values = sixteen(row, depth, block * w.block + k, spare);
      for (int64_t i = 0; i < 16; i += kRowLanes) {
        const auto x = hn::LoadU(d, values + i);
        sum = hn::Add(sum, x);
        magnitude = hn::Add(magnitude, hn::Abs(x));
        hn::StoreU(hn::Mul(x, hn::LoadU(d, factors + i)), d, readied + i);
      }
    }
    *readied++ = hn::GetLane(hn::SumOfLanes(d, sum));
  }
  return hn::GetLane(hn::SumOfLanes(d, magnitude)) < kLargestSum;
}

/// Each group is its bytes, their scale, and the sum of what they stand for. Of each eight bytes, the four
/// that meet a word's low nibbles come first.
bool ready_bytes(const BlockWeights& w, const float* row, int64_t depth, float* readied) {
  const RowTag d;
  const hn::RebindToSigned<RowTag> ints;
  const hn::Rebind<int8_t, RowTag> bytes;
  const int64_t group = std::min(w.block, kMostGrouped);
  auto magnitude = hn::Zero(d);
  for (int64_t first = 0; first < w.blocks * w.block; first += group) {
    float spare[2][16];
    const float* halves[2] = {sixteen(row, depth, first, spare[0]),
                              sixteen(row, depth, first + 16, spare[1])};
    const auto load = [&](int64_t i) HWY_ATTR { return hn::LoadU(d, halves[i / 16] + i % 16); };
    auto largest = hn::Zero(d);
    for (int64_t i = 0; i < group; i += kRowLanes) {
      largest = hn::Max(largest, hn::Abs(load(i)));
      magnitude = hn::Add(magnitude, hn::Abs(load(i)));
    }
    const float top = std::max(hn::GetLane(hn::MaxOfLanes(d, largest)), 1e-35F);
    int8_t rounded[kMostGrouped];
    auto sum = hn::Zero(ints);
    for (int64_t i = 0; i < group; i += kRowLanes) {
      const auto whole = hn::NearestInt(hn::Mul(load(i), hn::Set(d, 127 / top)));
      sum = hn::Add(sum, whole);
      hn::StoreU(hn::DemoteTo(bytes, whole), bytes, rounded + i);
    }
    for (int64_t i = 0; i < group; i += 8, readied += 2) {
      uint64_t eight = 0;
      std::memcpy(&eight, rounded + i, sizeof(eight));
      uint64_t swapped = (eight ^ eight >> 8) & 0x0000FF000000FF00;
      eight ^= swapped | swapped << 8;
      swapped = (eight ^ eight >> 16) & 0x00000000FFFF0000;
      eight ^= swapped | swapped << 16;
      std::memcpy(readied, &eight, sizeof(eight));
    }
    *readied++ = top / 127;
    *readied++ = top / 127 * static_cast<float>(hn::GetLane(hn::SumOfLanes(ints, sum)));
  }
  return hn::GetLane(hn::SumOfLanes(d, magnitude)) < kLargestSum;
}

/// Some rows times one panel.
struct Piece {
  const BlockWeights& weights;
  const float* readied;
  int64_t readied_stride;
  float* c;
  int64_t c_stride;
  int64_t columns;
};

/// The totals of a piece, which each block or group adds to.
template <int kBits, int kRows>
class Totals {
 public:
  HWY_INLINE Totals() {
    SARDONYX_UNROLLED for (int i = 0; i < kRows * kPanelVectors; ++i) totals_[i] = hn::Zero(Floats());
  }

  /// `products(r, v)` is the sum of the elements times the codes, and `sums[r * stride]` that of the
  /// elements.
  template <class Products>
  HWY_INLINE void add(const BlockWeights& w, int64_t block, const float* sums, int64_t stride,
                      const Products& products) {
    const Floats d;
    const float* scales = w.scales.data + block * kWidth;
    prefetch_row(scales, 128);
    SARDONYX_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
      const Vector zero = zero_point<kBits>(w, block, v);
      SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
        const Vector centered = hn::NegMulAdd(zero, hn::Set(d, sums[r * stride]), products(r, v));
        Vector& total = totals_[r * kPanelVectors + v];
        total = hn::MulAdd(centered, hn::LoadU(d, scales + v * kLanes), total);
      }
    }
  }

  HWY_INLINE void store(const Piece& p) const {
    SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
      float partial[kWidth];
      float* row = p.c + r * p.c_stride;
      SARDONYX_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
        hn::StoreU(totals_[r * kPanelVectors + v], Floats(),
                   (p.columns < kWidth ? partial : row) + v * kLanes);
      }
      if (p.columns < kWidth) std::copy_n(partial, p.columns, row);
    }
  }

 private:
  Vector totals_[kRows * kPanelVectors];
};

/// A weight costs a mask, a conversion and a multiply-add. A block's sum is kChains sums, to hide their
/// latency.
template <int kBits, int kRows, int kChains>
void multiply_floats(const Piece& p) {
  constexpr int kPerWord = 32 / kBits;
  const Floats d;
  const BlockWeights& w = p.weights;
  Totals<kBits, kRows> totals;
  const float* codes = w.codes.data;
  const float* x = p.readied;
  for (int64_t block = 0; block < w.blocks; ++block, ++x) {
    Vector sums[kChains][kRows][kPanelVectors];
    SARDONYX_UNROLLED for (int i = 0; i < kChains * kRows; ++i) {
      SARDONYX_UNROLLED for (Vector& sum : sums[i / kRows][i % kRows]) sum = hn::Zero(d);
    }
    for (const float* end = x + w.block; x < end; x += kPerWord, codes += kWidth) {
      prefetch_row(codes, 512);
      const float* rows[kRows];
      SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) rows[r] = x + r * p.readied_stride;
      SARDONYX_UNROLLED for (int j = 0; j < kPerWord; ++j) {
        Vector weights[kPanelVectors];
        SARDONYX_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
          const Lanes32 words = load_words(codes + v * kLanes);
          const auto mask = static_cast<int32_t>(((1U << kBits) - 1) << (j * kBits));
          weights[v] = j == kPerWord - 1 ? field(words, j * kBits, kBits)
                                         : hn::ConvertTo(d, hn::And(words, hn::Set(LaneTag(), mask)));
        }
        tile::add_products(rows, j, weights, sums[j % kChains]);
      }
    }
    totals.add(w, block, x, p.readied_stride, [&](int r, int v) HWY_ATTR {
      Vector sum = sums[0][r][v];
      SARDONYX_UNROLLED for (int chain = 1; chain < kChains; ++chain) sum = hn::Add(sum, sums[chain][r][v]);
      return hn::Mul(sum, hn::Set(d, 0x1p-32F));
    });
  }
  totals.store(p);
}

#if SARDONYX_BYTE_PRODUCTS
template <int kRows>
void multiply_byte_rows(const Piece& p) {
  const hn::ScalableTag<int16_t> halves;
  const BlockWeights& w = p.weights;
  const int64_t group = std::min(w.block, kMostGrouped);
  const Lanes32 nibbles = hn::Set(LaneTag(), 0x0F0F0F0F);
  Totals<4, kRows> totals;
  const float* codes = w.codes.data;
  const float* x = p.readied;
  for (int64_t block = 0; block < w.blocks; ++block) {
    for (int64_t done = 0; done < w.block; done += group, x += 2) {
      hn::Vec<decltype(halves)> sums[kRows][kPanelVectors];
      SARDONYX_UNROLLED for (int i = 0; i < kRows * kPanelVectors; ++i)
          sums[i / kPanelVectors][i % kPanelVectors] = hn::Zero(halves);
      for (const float* end = x + group / 4; x < end; x += 2, codes += kWidth) {
        prefetch_row(codes, 512);
        SARDONYX_UNROLLED for (int half = 0; half < 2; ++half) {
          Lanes32 weights[kPanelVectors];
          SARDONYX_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
            weights[v] = hn::And(hn::ShiftRightSame(load_words(codes + v * kLanes), 4 * half), nibbles);
          }
          SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
            const Lanes32 four = broadcast_lane(x + r * p.readied_stride + half);
            SARDONYX_UNROLLED for (int v = 0; v < kPanelVectors; ++v) sums[r][v] =
                hn::Add(sums[r][v], multiply_bytes(weights[v], four));
          }
        }
      }
      totals.add(w, block, x + 1, p.readied_stride, [&](int r, int v) HWY_ATTR {
        const Lanes32 sum =
            multiply_halves(hn::BitCast(LaneTag(), sums[r][v]), hn::Set(LaneTag(), 0x00010001));
        return hn::Mul(hn::ConvertTo(Floats(), sum), hn::Set(Floats(), x[r * p.readied_stride]));
      });
    }
  }
  totals.store(p);
}
#endif

bool byte_rows_work() { return SARDONYX_BYTE_PRODUCTS; }

/// Takes the first few of `left` rows, and returns how many.
template <int kBits>
int64_t multiply_some(const Piece& p, [[maybe_unused]] RowForm form, int64_t left, bool only_row) {
#if SARDONYX_BYTE_PRODUCTS
  if (form == RowForm::kBytes) {
    (left >= 4 ? multiply_byte_rows<4> : left >= 2 ? multiply_byte_rows<2> : multiply_byte_rows<1>)(p);
    return left >= 4 ? 4 : left >= 2 ? 2 : 1;
  }
#endif
  if (only_row) {
    multiply_floats<kBits, 1, 3>(p);
    return 1;
  }
  // An odd row is done twice.
  multiply_floats<kBits, 2, 2>(left > 1 ? p : Piece{p.weights, p.readied, 0, p.c, 0, p.columns});
  return 2;
}

void multiply(const BlockWeights& weights, RowForm form, const float* readied, int64_t rows, int64_t columns,
              float* c, int64_t c_stride) {
  const auto some = weights.bits == 2   ? multiply_some<2>
                    : weights.bits == 4 ? multiply_some<4>
                                        : multiply_some<8>;
  const int64_t stride = readied_size(weights, form);
  for (int64_t column = 0; column < columns; column += kWidth) {
    const BlockWeights panel = weights.from(column);
    for (int64_t row = 0; row < rows;) {
      row += some(
          {panel, readied + row * stride, stride, c + row * c_stride + column, c_stride, columns - column},
          form, rows - row, rows == 1);
    }
  }
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(dequantize_any);
HWY_EXPORT(byte_rows_work);
HWY_EXPORT(ready_floats);
HWY_EXPORT(ready_bytes);
HWY_EXPORT(multiply);

void dequantize_panel(const BlockWeights& weights, int64_t first, int64_t depth, float* panel) {
  HWY_DYNAMIC_DISPATCH(dequantize_any)(weights, first, depth, panel);
}

bool has_byte_rows() { return HWY_DYNAMIC_DISPATCH(byte_rows_work)(); }

int64_t readied_size(const BlockWeights& weights, RowForm form) {
  if (form == RowForm::kFloats) return weights.blocks * (weights.block + 1);
  const int64_t depth = weights.blocks * weights.block;
  return depth / 4 + 2 * std::max(weights.blocks, depth / 32);
}

bool ready_row(const BlockWeights& weights, RowForm form, const float* row, int64_t depth, float* readied) {
  return form == RowForm::kFloats ? HWY_DYNAMIC_DISPATCH(ready_floats)(weights, row, depth, readied)
                                  : HWY_DYNAMIC_DISPATCH(ready_bytes)(weights, row, depth, readied);
}

void multiply_readied(const BlockWeights& weights, RowForm form, const float* readied, int64_t rows,
                      int64_t columns, float* c, int64_t c_stride) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(multiply)(weights, form, readied, rows, columns, c, c_stride);
}

}  // namespace sardonyx::cpu
#endif
