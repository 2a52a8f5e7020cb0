// Products within 32-bit lanes, which Highway 1.0.3 lacks.

#if defined(SARDONYX_INTEGER_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_INTEGER_LANES_INL_H
#undef SARDONYX_INTEGER_LANES_INL_H
#else
#define SARDONYX_INTEGER_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#undef SARDONYX_BYTE_PRODUCTS
#define SARDONYX_BYTE_PRODUCTS (HWY_TARGET <= HWY_AVX2)

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using LaneTag = hn::ScalableTag<int32_t>;
using Lanes32 = hn::Vec<LaneTag>;
constexpr int64_t kLaneCount = hn::MaxLanes(LaneTag());
constexpr int64_t kVectorBytes = 4 * kLaneCount;
constexpr int64_t kPanel = 2 * kLaneCount;

HWY_INLINE Lanes32 broadcast_lane(const void* address) {
  int32_t lane = 0;
  std::memcpy(&lane, address, sizeof(lane));
  return hn::Set(LaneTag(), lane);
}

/// Bytes 0 and 2, or 1 and 3, of each lane as its two unsigned halves.
template <int kFirst>
HWY_INLINE Lanes32 alternate_bytes(Lanes32 v) {
  return hn::And(kFirst == 0 ? v : hn::ShiftRight<8>(v), hn::Set(LaneTag(), 0x00FF00FF));
}

/// The sum of the two products of each lane's int16s.
HWY_INLINE Lanes32 multiply_halves(Lanes32 a, Lanes32 b) {
#if HWY_TARGET == HWY_SCALAR
  return Lanes32(static_cast<int16_t>(a.raw) * static_cast<int16_t>(b.raw) + (a.raw >> 16) * (b.raw >> 16));
#else
  const LaneTag d;
  const hn::ScalableTag<int16_t> halves;
  auto rest = hn::Zero(d);
  const auto sum =
      hn::ReorderWidenMulAccumulate(d, hn::BitCast(halves, a), hn::BitCast(halves, b), hn::Zero(d), rest);
  return hn::RearrangeToOddPlusEven(sum, rest);
#endif
}

#if SARDONYX_BYTE_PRODUCTS
/// The sum of each two neighbouring products of unsigned and signed bytes. It saturates.
template <class T>
HWY_INLINE hn::Vec256<int16_t> multiply_bytes(hn::Vec256<T> unsigned_bytes, hn::Vec256<T> signed_bytes) {
  return {_mm256_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw)};
}

#if HWY_TARGET <= HWY_AVX3
HWY_INLINE hn::Vec512<int16_t> multiply_bytes(Lanes32 unsigned_bytes, Lanes32 signed_bytes) {
  return {_mm512_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw)};
}
#endif

/// Adds the four products of each lane's bytes. It is assembly because no Highway target here includes VNNI.
HWY_INLINE void add_dot_product(Lanes32& sum, Lanes32 unsigned_bytes, Lanes32 signed_bytes) {
#if HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
}
#endif

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
