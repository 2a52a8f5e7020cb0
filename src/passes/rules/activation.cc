// Activations that exporters spell out. As one function each takes one pass over its data.

#include <cmath>
#include <numbers>

#include "ops/elementwise.h"
#include "passes/pattern.h"

namespace sardonyx {
namespace {

Pattern float_value() {
  return any().when([](const Var& var) { return is_float(var.type.dtype); });
}

/// The product of three factors, in any grouping.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return one_of({(a * b) * c, (a * c) * b, (b * c) * a});
}

Rule swish() {
  const Pattern x = float_value();
  const Pattern scale = number();
  return {"swish", x * math(Math::kSigmoid, {one_of({x, x * scale})}),
          [=](Match& m) -> Rewrite { return apply({Math::kSwish, m[scale] ? m.number(scale) : 1}, m[x]); }};
}

Rule hard_swish() {
  const Pattern x = float_value();
  const Pattern gate = math(Math::kHardSigmoid, {x});
  return {"hard swish", x * gate, [=](Match& m) -> Rewrite {
            const MathOp& line = m.attrs<Elementwise>(gate).op;
            return apply({Math::kHardSwish, line.alpha, line.beta}, m[x]);
          }};
}

Rule hard_swish_from_relu6() {
  const Pattern x = float_value();
  const Pattern gate = math(Math::kClamp, {x + 3}).when([](const Var& var) {
    return *math_of(&var) == MathOp{Math::kClamp, 0, 6};
  });
  return {"hard swish from relu6", one_of({(x * gate) / 6, x * (gate / 6), product(x, gate, 1.0 / 6)}),
          [=](Match& m) -> Rewrite { return apply({Math::kHardSwish, 1.0 / 6, 0.5}, m[x]); }};
}

Rule gelu() {
  const Pattern x = float_value();
  const Pattern scaled = one_of({x / std::numbers::sqrt2, x * (1 / std::numbers::sqrt2)});
  return {"gelu", product(x, math(Math::kErf, {scaled}) + 1, 0.5),
          [=](Match& m) -> Rewrite { return apply(Math::kGelu, m[x]); }};
}

Rule gelu_tanh() {
  constexpr double kCubic = 0.044715;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Pattern x = float_value();
  const Pattern inner = one_of({(x + one_of({x * x * x * kCubic, product(x, x, x * kCubic)})) * slope,
                                product(x, product(x, x, kCubic) + 1, slope)});
  return {"gelu with tanh", product(x, math(Math::kTanh, {inner}) + 1, 0.5),
          [=](Match& m) -> Rewrite { return apply(Math::kGeluTanh, m[x]); }};
}

Rule bound_as_clamp() {
  const Pattern x = float_value();
  const Pattern bound = number();
  return {"bound as clamp", one_of({math(Math::kMax, {x, bound}), math(Math::kMin, {x, bound})}),
          [=](Match& m) -> Rewrite {
            const double limit = m.number(bound);
            if (std::isnan(limit)) return decline("the bound is NaN");
            const bool is_lower = math_of(m.result().var())->fn == Math::kMax;
            return is_lower ? clamp(m[x], limit, HUGE_VAL) : clamp(m[x], -HUGE_VAL, limit);
          }};
}

Rule clamp_of_clamp() {
  const Pattern x = float_value();
  const Pattern inner = math(Math::kClamp, {x});
  return {"clamp of clamp", math(Math::kClamp, {inner}), [=](Match& m) -> Rewrite {
            const MathOp& first = m.attrs<Elementwise>(inner).op;
            const MathOp& second = *math_of(m.result().var());
            const bool ordered = first.alpha <= first.beta && second.alpha <= second.beta;
            if (!ordered) return decline("a range is empty");
            const auto held = [&](double bound) {
              return std::fmin(std::fmax(bound, second.alpha), second.beta);
            };
            return clamp(m[x], held(first.alpha), held(first.beta));
          }};
}

}  // namespace

Rules activation_rules() {
  return {swish(),     hard_swish(),     hard_swish_from_relu6(), gelu(),
          gelu_tanh(), bound_as_clamp(), clamp_of_clamp()};
}

}  // namespace sardonyx
