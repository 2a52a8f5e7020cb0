// Comparison, selection and bit casts on any dtype, and the simple arithmetic of doubles and integers.

#include <cmath>

#include "base/check.h"
#include "cpu/kernels/loop.h"
#include "cpu/kernels/scalar_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/typed_loops.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include "cpu/kernels/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using Bool = uint8_t;

template <class T>
Loop moving_loop(Math fn) {
  if (fn == Math::kBitCast) return element_loop<T, T>([](T x) HWY_ATTR { return x; });
  return element_loop<T, Bool, T, T>([](Bool condition, T a, T b)
                                         HWY_ATTR { return condition != 0 ? a : b; });
}

/// What is the same for signed integers as for the unsigned T.
template <class T>
Loop unsigned_loop(Math fn) {
  using W = Wrapping<T>;
  switch (fn) {
    case Math::kBitCast:
    case Math::kWhere: return moving_loop<T>(fn);
    case Math::kNot: return element_loop<T, T>([](T x) HWY_ATTR { return ~x; });
    case Math::kNeg: return element_loop<T, T>([](W x) HWY_ATTR { return -x; });
    case Math::kAdd: return element_loop<T, T, T>([](W a, W b) HWY_ATTR { return a + b; });
    case Math::kSub: return element_loop<T, T, T>([](W a, W b) HWY_ATTR { return a - b; });
    case Math::kMul: return element_loop<T, T, T>([](W a, W b) HWY_ATTR { return a * b; });
    case Math::kAnd: return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return a & b; });
    case Math::kOr: return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return a | b; });
    case Math::kXor: return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return a ^ b; });
    case Math::kShiftLeft:
      return element_loop<T, T, T>([](W a, W b) HWY_ATTR { return b < 8 * sizeof(T) ? a << b : 0; });
    case Math::kEqual: return element_loop<Bool, T, T>([](T a, T b) HWY_ATTR { return a == b; });
    default: return {};
  }
}

template <class T>
void run_clamp(const LoopCall& call) {
  const T low = held_to_range<T>(call.parameters->op.alpha);
  const T high = held_to_range<T>(call.parameters->op.beta);
  for_elements<T, T>(call, [=](T x) HWY_ATTR {
    x = x < low ? low : x;
    return x > high ? high : x;
  });
}

/// What depends on the order of values. Rare integer types are left to the plain loops.
template <class T>
Loop ordering_loop(Math fn) {
  switch (fn) {
    case Math::kLess: return element_loop<Bool, T, T>([](T a, T b) HWY_ATTR { return a < b; });
    case Math::kLessOrEqual: return element_loop<Bool, T, T>([](T a, T b) HWY_ATTR { return a <= b; });
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (fn == Math::kEqual) return element_loop<Bool, T, T>([](T a, T b) HWY_ATTR { return a == b; });
  } else if constexpr (std::is_signed_v<T>) {
    if (fn == Math::kAbs) return element_loop<T, T>([](T x) HWY_ATTR { return x < 0 ? -Wrapping<T>(x) : x; });
  }
  if constexpr (!std::is_same_v<T, float>) {
    if (fn == Math::kClamp) return {run_clamp<T>, kChunkWidth<T>};
    if (fn == Math::kMin) return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return smaller(a, b); });
    if (fn == Math::kMax) return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return larger(a, b); });
  }
  return {};
}

Loop double_loop(Math fn) {
  using T = double;
  switch (fn) {
    case Math::kNeg: return element_loop<T, T>([](T x) HWY_ATTR { return -x; });
    case Math::kAbs: return element_loop<T, T>([](T x) HWY_ATTR { return std::fabs(x); });
    case Math::kFloor: return element_loop<T, T>([](T x) HWY_ATTR { return std::floor(x); });
    case Math::kCeil: return element_loop<T, T>([](T x) HWY_ATTR { return std::ceil(x); });
    case Math::kRound: return element_loop<T, T>([](T x) HWY_ATTR { return std::nearbyint(x); });
    case Math::kSqrt: return element_loop<T, T>([](T x) HWY_ATTR { return std::sqrt(x); });
    case Math::kAdd: return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return a + b; });
    case Math::kSub: return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return a - b; });
    case Math::kMul: return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return a * b; });
    case Math::kDiv: return element_loop<T, T, T>([](T a, T b) HWY_ATTR { return a / b; });
    default: return ordering_loop<T>(fn);
  }
}

/// Doubles divide int32s exactly. The one quotient past their range wraps.
void divide_int32(const LoopCall& call) {
  int zeros = 0;
  for_elements<int32_t, int32_t, int32_t>(call, [&](int32_t a, int32_t b) HWY_ATTR {
    zeros |= b == 0 ? 1 : 0;
    const double quotient = static_cast<double>(a) / static_cast<double>(b == 0 ? 1 : b);
    return static_cast<int32_t>(quotient < 0x1p31 ? quotient : -0x1p31);
  });
  require(zeros == 0, "integer division by zero");
}

Loop loop_for_size(Math fn, size_t size) {
  switch (size) {
    case 1: return unsigned_loop<uint8_t>(fn);
    case 2: return unsigned_loop<uint16_t>(fn);
    case 4: return unsigned_loop<uint32_t>(fn);
    case 8: return unsigned_loop<uint64_t>(fn);
    default: return {};
  }
}

}  // namespace

Loop find_typed_loop(Math fn, DType dtype) {
  if (fn == Math::kNot && dtype == DType::kBool) {
    return element_loop<Bool, Bool>([](Bool x) HWY_ATTR { return x == 0; });
  }
  if (fn == Math::kDiv && dtype == DType::kInt32) return {divide_int32, kChunkWidth<int32_t>, 4};
  const bool integer = dtype == DType::kBool || (is_integer(dtype) && is_native_number(dtype));
  if (integer || fn == Math::kWhere || fn == Math::kBitCast) {
    if (const Loop loop = loop_for_size(fn, element_size(dtype)); loop.run != nullptr) return loop;
  }
  switch (dtype) {
    case DType::kFloat32: return ordering_loop<float>(fn);
    case DType::kFloat64: return double_loop(fn);
    case DType::kInt8: return ordering_loop<int8_t>(fn);
    case DType::kUInt8: return ordering_loop<uint8_t>(fn);
    case DType::kInt32: return ordering_loop<int32_t>(fn);
    case DType::kInt64: return ordering_loop<int64_t>(fn);
    default: return {};
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(find_typed_loop);
Loop typed_loop(Math fn, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_typed_loop)(fn, dtype); }

}  // namespace sardonyx::cpu
#endif
