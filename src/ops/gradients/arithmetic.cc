#include <cmath>
#include <numbers>

#include "base/check.h"
#include "ops/backward.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/gradients/rules.h"
#include "ops/gradients/slope.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

Val is_below(const Arg& a, const Arg& b) {
  const Val left = a.beside(b);
  return left.builder().add(Elementwise{kPicksSlope}, {left, b.beside(a)});
}

/// Judged by the result, so that the input need not be kept and the forward pass can fuse it away.
Val if_strictly_between(Val y, double low, double high, Val dy) {
  if (low > -HUGE_VAL) dy = where(is_below(low, y), dy, 0);
  return high < HUGE_VAL ? where(is_below(y, high), dy, 0) : dy;
}

Val gelu_slope(Val x) {
  const Val below = apply(Math::kErf, x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5;
  return below + x * exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

Val gelu_tanh_slope(Val x) {
  // It is x * sigmoid(u), with u = k * (x + c * x^3).
  constexpr double kCubic = 0.044715;
  const double k = 2 * std::sqrt(2 / std::numbers::pi);
  const Val gate = sigmoid(x * (x * x * (k * kCubic) + k));
  return gate + x * gate * (1 - gate) * (x * x * (3 * k * kCubic) + k);
}

/// Absent for a function that is constant between its steps.
Val unary_gradient(const MathOp& op, Val x, Val y, Val dy) {
  switch (op.fn) {
    case Math::kCast: return cast(dy, x.dtype());
    case Math::kNeg: return -dy;
    case Math::kAbs: return dy * apply(Math::kSign, x);
    case Math::kSqrt: return dy * 0.5 / y;
    case Math::kExp: return dy * y;
    case Math::kExpm1: return dy * (y + 1);
    case Math::kLog: return dy / x;
    case Math::kSin: return dy * apply(Math::kCos, x);
    case Math::kCos: return -dy * apply(Math::kSin, x);
    case Math::kTan: return dy * (y * y + 1);
    case Math::kAsin: return dy / sqrt(1 - x * x);
    case Math::kAcos: return -dy / sqrt(1 - x * x);
    case Math::kAtan: return dy / (x * x + 1);
    case Math::kSinh: return dy * apply(Math::kCosh, x);
    case Math::kCosh: return dy * apply(Math::kSinh, x);
    case Math::kTanh: return dy * (1 - y * y);
    case Math::kAsinh: return dy / sqrt(x * x + 1);
    case Math::kAcosh: return dy / sqrt(x * x - 1);
    case Math::kAtanh: return dy / (1 - x * x);
    case Math::kErf: return dy * exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi);
    case Math::kSigmoid: return dy * y * (1 - y);
    case Math::kSoftplus: return dy * sigmoid(x);
    case Math::kClamp: return if_strictly_between(y, op.alpha, op.beta, dy);
    case Math::kLeakyRelu: return where(is_below(0, op.alpha > 0 ? y : x), dy, dy * op.alpha);
    case Math::kHardSigmoid: return if_strictly_between(y, 0, 1, dy * op.alpha);
    case Math::kHardSwish: {
      const Val gate = apply({Math::kHardSigmoid, op.alpha, op.beta}, x);
      return dy * (gate + if_strictly_between(gate, 0, 1, x * op.alpha));
    }
    case Math::kSwish: {
      const Val gate = sigmoid(x * op.alpha);
      return dy * gate * ((1 - gate) * x * op.alpha + 1);
    }
    case Math::kGelu: return dy * gelu_slope(x);
    case Math::kGeluTanh: return dy * gelu_tanh_slope(x);
    case Math::kSign:
    case Math::kFloor:
    case Math::kCeil:
    case Math::kRound: return {};
    default: fail(ErrorCode::kNotImplemented, "{} has no gradient", op.fn);
  }
}

/// Of operand `side` of y = fn(a, b), before summing over broadcast axes.
Val binary_gradient(Math fn, size_t side, Val a, Val b, Val y, Val dy) {
  const bool left = side == 0;
  switch (fn) {
    case Math::kAdd: return dy;
    case Math::kSub: return left ? dy : -dy;
    case Math::kMul: return dy * (left ? b : a);
    case Math::kDiv: return left ? dy / b : -dy * y / b;
    case Math::kMod:
    case Math::kFmod: return left ? dy : dy * round((y - a) / b);
    case Math::kPow:
      return left ? where(equal(b, 0), 0, dy * b * pow(a, b - 1)) : where(equal(a, 0), 0, dy * y * log(a));
    case Math::kMin:
    case Math::kMax: return where(equal(left ? a : b, y), where(equal(a, b), dy * 0.5, dy), 0);
    default: fail(ErrorCode::kNotImplemented, "{} has no gradient", fn);
  }
}

/// The product of all the other elements, which division gives only where none is zero.
Val product_of_others(Val x, const Axes& axes) {
  const Val is_zero = equal(x, 0);
  const Val nonzero = where(is_zero, 1, x);
  const Val own_zeros = cast(is_zero, x.dtype());
  const Val other_zeros = sum_keep(own_zeros, axes) - own_zeros;
  return where(other_zeros > 0, 0, reduce(Reduce::Kind::kProduct, nonzero, axes) / nonzero);
}

}  // namespace

void elementwise_gradient(Grad& g) {
  const MathOp& op = g.attrs<Elementwise>().op;
  const Val dy = g.incoming();
  if (op.fn == Math::kWhere) {
    g.add_broadcast(1, where(g.in(0), dy, 0));
    g.add_broadcast(2, where(g.in(0), 0, dy));
  } else if (arity(op.fn) == 2) {
    for (const size_t side : {0, 1}) {
      if (g.wants(side)) g.add_broadcast(side, binary_gradient(op.fn, side, g.in(0), g.in(1), g.out(), dy));
    }
  } else if (const Val dx = unary_gradient(op, g.in(0), g.out(), dy)) {
    g.add(0, dx);
  }
}

void reduce_gradient(Grad& g) {
  const auto& [kind, axes] = g.attrs<Reduce>();
  const Val x = g.in(0);
  Val dy = g.incoming();
  if (kind == Reduce::Kind::kProduct) return g.add(0, dy * product_of_others(x, axes));
  if (kind == Reduce::Kind::kMin || kind == Reduce::Kind::kMax) {
    const Val chosen = cast(equal(x, g.out()), x.dtype());
    return g.add(0, chosen * (dy / sum_keep(chosen, axes)));  // ties share it
  }
  if (kind == Reduce::Kind::kMean) {
    for (const int axis : axes) dy = dy / cast(size_of(x, axis), x.dtype());
  }
  g.add(0, expand(dy, {shape_of(x)}));
}

void cumulate_gradient(Grad& g) {
  Cumulate back = g.attrs<Cumulate>();
  back.reverse = !back.reverse;
  if (back.kind != Cumulate::Kind::kSum)
    fail(ErrorCode::kNotImplemented, "{} has no gradient", g.node().origin);
  g.add(0, cumulate(g.incoming(), back));
}

void softmax_gradient(Grad& g) {
  const auto [axis, is_log] = g.attrs<Softmax>();
  const Val y = g.out();
  const Val dy = g.incoming();
  g.add(0, is_log ? dy - exp(y) * sum_keep(dy, {axis}) : y * (dy - sum_keep(dy * y, {axis})));
}

void layer_norm_gradient(Grad& g) {
  const auto& norm = g.attrs<LayerNorm>();
  const Val x = g.in(0);
  const Val scale = g.in(1) ? g.in(1) : expand(g.builder().scalar(x.dtype(), 1), {size_of(x, -1)});
  const Vals gradients =
      g.builder().add_all(LayerNormGradient{norm.epsilon, norm.centered}, {x, g.incoming(), scale});
  for (size_t i = 0; i < gradients.size(); ++i) g.add(i, gradients[i]);
}

}  // namespace sardonyx
