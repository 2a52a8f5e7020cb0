// Arithmetic and activations on float32.

#include "cpu/kernels/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/float_loops.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include "cpu/kernels/loop-inl.h"
#include "cpu/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using V = Floats;

HWY_INLINE V number(float value) { return vec::constant<V>(value); }

HWY_INLINE V hard_sigmoid(V x, V alpha, V beta) {
  return vec::clamp(hn::MulAdd(x, alpha, beta), number(0), number(1));
}

HWY_INLINE V sign(V x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), number(0)), hn::CopySignToAbs(number(1), x), x + number(0));
}

HWY_INLINE V softplus(V x) {
  return vec::at_least(x, number(0)) + vec::log1p_of_positive(vec::exp_no_overflow(hn::Neg(hn::Abs(x))));
}

}  // namespace

Loop find_float_loop(const MathOp& op) {
  switch (op.fn) {
    case Math::kNeg: return unary_loop<1>([](V x) HWY_ATTR { return hn::Neg(x); });
    case Math::kAbs: return unary_loop<1>([](V x) HWY_ATTR { return hn::Abs(x); });
    case Math::kSign: return unary_loop<1>([](V x) HWY_ATTR { return sign(x); });
    case Math::kFloor: return unary_loop<1>([](V x) HWY_ATTR { return hn::Floor(x); });
    case Math::kCeil: return unary_loop<1>([](V x) HWY_ATTR { return hn::Ceil(x); });
    case Math::kRound: return unary_loop<1>([](V x) HWY_ATTR { return hn::Round(x); });
    case Math::kSqrt: return unary_loop<3>([](V x) HWY_ATTR { return hn::Sqrt(x); });
    case Math::kExp: return unary_loop<5>([](V x) HWY_ATTR { return vec::exp(x); });
    case Math::kLog: return unary_loop<5>([](V x) HWY_ATTR { return vec::log(x); });
    case Math::kTanh: return unary_loop<5>([](V x) HWY_ATTR { return vec::tanh(x); });
    case Math::kErf: return unary_loop<5>([](V x) HWY_ATTR { return vec::erf(x); });
    case Math::kSigmoid: return unary_loop<5>([](V x) HWY_ATTR { return vec::sigmoid(x); });
    case Math::kSoftplus: return unary_loop<12>([](V x) HWY_ATTR { return softplus(x); });
    case Math::kGelu: return unary_loop<5>([](V x) HWY_ATTR { return vec::gelu(x); });
    case Math::kGeluTanh: return unary_loop<6>([](V x) HWY_ATTR { return vec::gelu_tanh(x); });
    case Math::kClamp:
      if (op.beta == vec::kInfinity)
        return unary_loop<1>([](V x, V low, V) HWY_ATTR { return vec::at_least(x, low); });
      return unary_loop<1>([](V x, V low, V high) HWY_ATTR { return vec::clamp(x, low, high); });
    case Math::kLeakyRelu:
      return unary_loop<1>([](V x, V alpha, V)
                               HWY_ATTR { return hn::IfThenElse(hn::Lt(x, number(0)), alpha * x, x); });
    case Math::kHardSigmoid:
      return unary_loop<1>([](V x, V a, V b) HWY_ATTR { return hard_sigmoid(x, a, b); });
    case Math::kHardSwish:
      return unary_loop<1>([](V x, V a, V b) HWY_ATTR { return x * hard_sigmoid(x, a, b); });
    case Math::kSwish:
      if (op.alpha == 1) return unary_loop<5>([](V x) HWY_ATTR { return vec::swish(x); });
      return unary_loop<5>([](V x, V alpha, V) HWY_ATTR { return vec::times_sigmoid(x, alpha * x); });
    case Math::kAdd: return binary_loop<1>([](V a, V b) HWY_ATTR { return a + b; });
    case Math::kSub: return binary_loop<1>([](V a, V b) HWY_ATTR { return a - b; });
    case Math::kMul: return binary_loop<1>([](V a, V b) HWY_ATTR { return a * b; });
    case Math::kDiv: return binary_loop<2>([](V a, V b) HWY_ATTR { return a / b; });
    case Math::kMin: return binary_loop<1>([](V a, V b) HWY_ATTR { return vec::min(a, b); });
    case Math::kMax: return binary_loop<1>([](V a, V b) HWY_ATTR { return vec::max(a, b); });
    default: return {};
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(find_float_loop);
Loop float_loop(const MathOp& op) { return HWY_DYNAMIC_DISPATCH(find_float_loop)(op); }

}  // namespace sardonyx::cpu
#endif
