#include "cpu/kernels/integer_gemm.h"

#include <algorithm>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/integer_gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/integer_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Lanes32 load(const uint8_t* address) {
  return hn::Load(LaneTag(), reinterpret_cast<const int32_t*>(address));
}

// A method takes a step of kDepth. `weights` loads two vectors for each half of a panel, which all the rows
// of a tile share, and `add` adds one row's products to a sum. With 16 registers, three rows leave room for
// those four, two of the row's, two partial results and a constant.

constexpr int kRowsByRegisters = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 6 : 3;

struct Weights {
  Lanes32 first;
  Lanes32 second;
};

template <bool kSigned>
struct Wide {
  static constexpr int kDepth = 4;
  static constexpr int kRows = kRowsByRegisters;

  static HWY_INLINE Weights weights(const uint8_t* b) {
#if SARDONYX_BYTE_PRODUCTS
    if constexpr (kSigned) {
      const auto v = hn::BitCast(hn::ScalableTag<int16_t>(), load(b));
      return {hn::BitCast(LaneTag(), hn::ShiftRight<8>(hn::ShiftLeft<8>(v))),
              hn::BitCast(LaneTag(), hn::ShiftRight<8>(v))};
    }
#endif
    return {alternate_bytes<0>(load(b)), alternate_bytes<1>(load(b))};
  }
  static HWY_INLINE void add(Lanes32& sum, const Weights& w, const uint8_t* a, int64_t stride) {
    sum = hn::Add(sum, hn::Add(multiply_halves(w.first, broadcast_lane(a)),
                               multiply_halves(w.second, broadcast_lane(a + stride / 2))));
  }
};

/// Rows and weights that are int16s already. Their depth counts bytes.
struct Int16s {
  static constexpr int kDepth = 4;
  static constexpr int kRows = 4;

  static HWY_INLINE Weights weights(const uint8_t* b) { return {load(b), load(b)}; }
  static HWY_INLINE void add(Lanes32& sum, const Weights& w, const uint8_t* a, int64_t /*stride*/) {
    sum = hn::Add(sum, multiply_halves(w.first, broadcast_lane(a)));
  }
};

#if SARDONYX_BYTE_PRODUCTS

template <bool kSigned>
HWY_INLINE auto products(Lanes32 weights, Lanes32 inputs) {
  return kSigned ? multiply_bytes(inputs, weights) : multiply_bytes(weights, inputs);
}

template <class V>
HWY_INLINE Lanes32 widen(V halves) {
  return multiply_halves(hn::BitCast(LaneTag(), halves), hn::Set(LaneTag(), 0x00010001));
}

template <bool kSigned>
struct Pairs {
  static constexpr int kDepth = 4;
  static constexpr int kRows = kRowsByRegisters + 1;

  static HWY_INLINE Weights weights(const uint8_t* b) { return {load(b), load(b)}; }
  static HWY_INLINE void add(Lanes32& sum, const Weights& w, const uint8_t* a, int64_t /*stride*/) {
    sum = hn::Add(sum, widen(products<kSigned>(w.first, broadcast_lane(a))));
  }
};

template <bool kSigned>
struct Fours {
  static constexpr int kDepth = 8;
  static constexpr int kRows = kRowsByRegisters;

  static HWY_INLINE Weights weights(const uint8_t* b) { return {load(b), load(b + 2 * kVectorBytes)}; }
  static HWY_INLINE void add(Lanes32& sum, const Weights& w, const uint8_t* a, int64_t /*stride*/) {
    sum = hn::Add(sum, widen(hn::Add(products<kSigned>(w.first, broadcast_lane(a)),
                                     products<kSigned>(w.second, broadcast_lane(a + 4)))));
  }
};

struct Dot {
  static constexpr int kDepth = 4;
  static constexpr int kRows = HWY_TARGET <= HWY_AVX3 ? 8 : 6;

  static HWY_INLINE Weights weights(const uint8_t* b) { return {load(b), load(b)}; }
  static HWY_INLINE void add(Lanes32& sum, const Weights& w, const uint8_t* a, int64_t /*stride*/) {
    add_dot_product(sum, w.first, broadcast_lane(a));
  }
};

template <bool kSigned>
void add_spills(const PackedRows& a, const uint8_t* panel, int32_t* sums) {
  const LaneTag d;
  for (const PackedRows::Spill *spill = a.spills, *end = spill + a.spill_count; spill != end; ++spill) {
    const Lanes32 quad = broadcast_lane(&spill->quad);
    const uint8_t* b = panel + spill->depth * kPanel;
    int32_t* row = sums + spill->row * kStripColumns;
    for (int64_t lane : {int64_t{0}, kLaneCount}) {
      hn::Store(hn::Add(hn::Load(d, row + lane), widen(products<kSigned>(load(b + 4 * lane), quad))), d,
                row + lane);
    }
  }
}

#endif

/// Goes down the rows from `row` on, and meanwhile prefetches `next`.
template <class Method, int kRows = Method::kRows>
void multiply_panel(const PackedRows& a, const uint8_t* panel, int32_t* sums, Prefetch next,
                    int64_t row = 0) {
  const int64_t rows = a.rows;
  const int64_t first = row;
  const int64_t stride = a.stride;
  const int64_t depth = a.depth;
  const uint8_t* ahead = next.data;
  const int64_t steps = std::max<int64_t>((rows - row) / kRows * (depth / Method::kDepth), 1);
  const int64_t pace = std::min<int64_t>(64, ceil_div(next.bytes, steps));
  for (; row + kRows <= rows; row += kRows) {
    Lanes32 tile[kRows][2];
#pragma GCC unroll 8
    for (auto& pair : tile) pair[0] = pair[1] = hn::Zero(LaneTag());
    const uint8_t* inputs = a.bytes + row * stride;
    for (const uint8_t *b = panel, *end = b + depth * kPanel; b != end; b += Method::kDepth * kPanel) {
      const Weights left = Method::weights(b);
      const Weights right = Method::weights(b + kVectorBytes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        Method::add(tile[r][0], left, inputs + r * stride, stride);
        Method::add(tile[r][1], right, inputs + r * stride, stride);
#if SARDONYX_BYTE_PRODUCTS
        // Keeps the compiler from interleaving the rows, for which there are too few registers.
        asm("" : "+v"(tile[r][0].raw), "+v"(tile[r][1].raw));
#endif
      }
      inputs += Method::kDepth;
      __builtin_prefetch(ahead, 0, 2);
      ahead += pace;
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      hn::Store(tile[r][0], LaneTag(), sums + (row + r) * kStripColumns);
      hn::Store(tile[r][1], LaneTag(), sums + (row + r) * kStripColumns + kLaneCount);
    }
  }
  if constexpr (kRows > 1) {
    if (row < rows)
      multiply_panel<Method, kRows - 1>(a, panel, sums, row == first ? next : Prefetch{panel, 0}, row);
  }
}

template <bool kSigned>
void multiply_by_method(const PackedRows& a, const uint8_t* panel, int32_t* sums) {
  const Prefetch next{panel + a.depth * kPanel, a.depth * kPanel};
#if SARDONYX_BYTE_PRODUCTS
  if (a.method == PackedRows::Method::kDot) return multiply_panel<Dot>(a, panel, sums, next);
  if (a.method == PackedRows::Method::kFours) multiply_panel<Fours<kSigned>>(a, panel, sums, next);
  if (a.method == PackedRows::Method::kPairs) multiply_panel<Pairs<kSigned>>(a, panel, sums, next);
  if (a.method != PackedRows::Method::kWide) return add_spills<kSigned>(a, panel, sums);
#endif
  multiply_panel<Wide<kSigned && SARDONYX_BYTE_PRODUCTS>>(a, panel, sums, next);
}

}  // namespace

void multiply_strip(const PackedRows& a, const uint8_t* panels, int64_t columns, int32_t* sums) {
  const auto multiply = a.signed_weights ? multiply_by_method<true> : multiply_by_method<false>;
  for (int64_t column = 0; column < columns; column += kPanel)
    multiply(a, panels + column * a.depth, sums + column);
}

void multiply_int16_panel(const PackedRows& a, const uint8_t* panel, int32_t* sums, Prefetch next) {
  multiply_panel<Int16s>(a, panel, sums, next);
}

int64_t integer_panel_width() { return kPanel; }

bool multiplies_bytes() { return SARDONYX_BYTE_PRODUCTS; }

bool cpu_has_vnni() {
#if SARDONYX_BYTE_PRODUCTS
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(7, HWY_TARGET <= HWY_AVX3 ? 0 : 1, &eax, &ebx, &ecx, &edx);
  return (HWY_TARGET <= HWY_AVX3 ? ecx & bit_AVX512VNNI : eax & bit_AVXVNNI) != 0;
#else
  return false;
#endif
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(multiply_strip);
HWY_EXPORT(multiply_int16_panel);
HWY_EXPORT(integer_panel_width);
HWY_EXPORT(multiplies_bytes);
HWY_EXPORT(cpu_has_vnni);

void multiply_strip(const PackedRows& a, const uint8_t* panels, int64_t columns, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_strip)(a, panels, columns, sums);
}

void multiply_int16_panel(const PackedRows& a, const uint8_t* panel, int32_t* sums, Prefetch next) {
  HWY_DYNAMIC_DISPATCH(multiply_int16_panel)(a, panel, sums, next);
}

int64_t integer_panel_width() { return HWY_DYNAMIC_DISPATCH(integer_panel_width)(); }

bool has_vnni() {
  static const bool has = std::getenv("SARDONYX_VNNI") != nullptr && HWY_DYNAMIC_DISPATCH(cpu_has_vnni)();
  return has;
}

bool takes_signed_weights() { return HWY_DYNAMIC_DISPATCH(multiplies_bytes)() && !has_vnni(); }

}  // namespace sardonyx::cpu
#endif
