// Casts to and from float32, int32 and int64. The chain runner makes most others from two of these.

#include <bit>
#include <cmath>

#include "cpu/kernels/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/cast_loops.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include "cpu/kernels/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

/// Truncates. ONNX leaves NaN and values out of range open; they give what x86 and numpy give, the most
/// negative int32 or int64, which then wraps to a narrower type.
template <class To, class From>
HWY_INLINE To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr bool kWide = sizeof(To) == 8 || std::is_same_v<To, uint32_t>;
    using Signed = std::conditional_t<kWide, int64_t, int32_t>;
    constexpr auto kLimit = static_cast<From>(kWide ? 0x1p63 : 0x1p31);
    if (std::is_same_v<To, uint64_t> && x >= kLimit && x < 2 * kLimit) return static_cast<To>(x);
    return static_cast<To>(static_cast<Signed>(std::abs(x) < kLimit ? x : -kLimit));
  } else {
    return static_cast<To>(x);
  }
}

template <class To, class From>
Loop native_loop() {
  if constexpr (std::is_same_v<To, From>) {
    return {};
  } else if constexpr (std::is_same_v<To, bool>) {
    return element_loop<uint8_t, From>([](From x) HWY_ATTR { return x != 0; });
  } else if constexpr (std::is_same_v<From, bool>) {
    return element_loop<To, uint8_t>([](uint8_t x) HWY_ATTR { return x != 0; });
  } else {
    return element_loop<To, From>([](From x) HWY_ATTR { return convert<To>(x); });
  }
}

template <class Hub, class... Others>
Loop loop_with(DType from, DType to) {
  Loop loop;
  ((loop = from == dtype_of<Hub> && to == dtype_of<Others> ? native_loop<Others, Hub>() : loop), ...);
  ((loop = to == dtype_of<Hub> && from == dtype_of<Others> ? native_loop<Hub, Others>() : loop), ...);
  return loop;
}

template <class Hub>
Loop hub_loop(DType from, DType to) {
  return loop_with<Hub, float, double, bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t,
                   uint64_t>(from, to);
}

HWY_INLINE uint32_t to_bfloat16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return x != x ? (bits >> 16) | 0x40 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

// Highway's float16 conversions are right for every value only where they are single instructions.
#if HWY_TARGET <= HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

using HalfTag = hn::Rebind<hwy::float16_t, FloatTag>;

void widen_halves(const LoopCall& call) {
  for_chunks<kFloatLanes, float, uint16_t>(call, [](float* out, const uint16_t* in) HWY_ATTR {
    const auto halves = hn::BitCast(HalfTag(), hn::LoadU(hn::Rebind<uint16_t, FloatTag>(), in));
    hn::StoreU(hn::PromoteTo(FloatTag(), halves), FloatTag(), out);
  });
}

void narrow_to_halves(const LoopCall& call) {
  for_chunks<kFloatLanes, uint16_t, float>(call, [](uint16_t* out, const float* in) HWY_ATTR {
    const hn::Rebind<uint16_t, FloatTag> du;
    hn::StoreU(hn::BitCast(du, hn::DemoteTo(HalfTag(), hn::LoadU(FloatTag(), in))), du, out);
  });
}

Loop from_float16() { return {widen_halves, kFloatLanes}; }
Loop to_float16() { return {narrow_to_halves, kFloatLanes}; }

#else

Loop from_float16() {
  return element_loop<uint32_t, uint16_t>([](uint32_t half) HWY_ATTR {
    const uint32_t code = half & 0x7FFF;
    const uint32_t normal = (code << 13) + ((code >= 0x7C00 ? 224U : 112U) << 23);
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int>(code)) * 0x1p-24F);
    return (code < 0x400 ? subnormal : normal) | ((half & 0x8000) << 16);
  });
}

Loop to_float16() {
  return element_loop<uint16_t, uint32_t>([](uint32_t bits) HWY_ATTR {
    const uint32_t size = bits & 0x7FFFFFFF;
    const uint32_t normal = (size - (112U << 23) + 0xFFF + ((size >> 13) & 1)) >> 13;
    // One unit in the last place of 0.5 is the smallest float16, so this sum rounds to a multiple of it.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3F000000;
    const uint32_t code = size < (113U << 23) ? subnormal : std::min(normal, 0x7C00U);
    return (size > 0x7F800000 ? 0x7E00 : code) | ((bits >> 16) & 0x8000);
  });
}

#endif

}  // namespace

Loop find_cast_loop(DType from, DType to) {
  if (to == DType::kFloat32) {
    if (from == DType::kFloat16) return from_float16();
    if (from == DType::kBFloat16)
      return element_loop<uint32_t, uint16_t>([](uint32_t x) HWY_ATTR { return x << 16; });
  }
  if (from == DType::kFloat32) {
    if (to == DType::kFloat16) return to_float16();
    if (to == DType::kBFloat16)
      return element_loop<uint16_t, float>([](float x) HWY_ATTR { return to_bfloat16(x); });
  }
  if (from == DType::kFloat32 || to == DType::kFloat32) return hub_loop<float>(from, to);
  if (from == DType::kInt32 || to == DType::kInt32) return hub_loop<int32_t>(from, to);
  return hub_loop<int64_t>(from, to);
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(find_cast_loop);
Loop cast_loop(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_cast_loop)(from, to); }

}  // namespace sardonyx::cpu
#endif
