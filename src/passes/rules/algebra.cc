// Identities that hold for every value, NaN and infinity included.

#include <cmath>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "passes/pattern.h"

namespace sardonyx {
namespace {

Rule neutral_operand() {
  const Pattern x = any();
  // Adding zero to a float changes minus zero.
  const Pattern zero = Pattern(0).when([](const Var& var) { return is_integer(var.type.dtype); });
  return {"neutral operand", one_of({x * 1, x / 1, x + zero, x - zero, math(Math::kPow, {x, 1})}),
          [=](Match& m) -> Rewrite { return m[x]; }};
}

Rule small_power() {
  const Pattern x = any();
  const Pattern exponent = number();
  return {"small power", math(Math::kPow, {x, exponent}), [=](Match& m) -> Rewrite {
            if (m.number(exponent) == 2) return m[x] * m[x];
            if (m.number(exponent) == 3) return m[x] * m[x] * m[x];
            return decline("the exponent is not 2 or 3");
          }};
}

Rule division_by_power_of_two() {
  const Pattern x = any();
  const Pattern divisor = number();
  return {"division by a power of two", x / divisor, [=](Match& m) -> Rewrite {
            int exponent = 0;
            const bool exact = std::frexp(m.number(divisor), &exponent) == 0.5 && std::abs(exponent) < 14;
            if (!is_float(m[x].dtype()) || !exact) return decline("the reciprocal is not exact");
            return m[x] * (1 / m.number(divisor));
          }};
}

/// Whether every value of `from` goes to `through` and comes back the same.
bool survives(DType from, DType through) {
  if (from == DType::kBool) return through == DType::kFloat32 || is_integer(through);
  if (bit_width(through) <= bit_width(from)) return false;
  // The way back to an 8-bit float may saturate.
  if (is_float(from)) return is_float(through) && bit_width(from) >= 16;
  return is_integer(from) && is_signed_integer(through);
}

Rule cast_there_and_back() {
  const Pattern x = any();
  const Pattern there = math(Math::kCast, {x}).shared();
  return {"cast there and back", math(Math::kCast, {there}), [=](Match& m) -> Rewrite {
            if (m[x].dtype() != m.result().dtype()) return decline("it ends at another dtype");
            return survives(m[x].dtype(), m[there].dtype()) ? m[x] : decline("the first cast loses values");
          }};
}

Rule same_shape() {
  const Pattern x = any();
  const Pattern forward = op<Slice>({x}).when([](const Var& var) {
    const Shape& steps = produced_by<Slice>(&var)->steps;
    return steps == Shape(steps.size(), 1);
  });
  // A shape that is fed could be one that x does not broadcast to, which must stay an error.
  const Pattern tracked = any().when([](const Var& var) { return var.contents.has_value(); });
  return {"same shape", one_of({op<Reshape>({x}), op<Regroup>({x}), op<Expand>({x, tracked}), forward}),
          [=](Match& m) -> Rewrite {
            return m[x].type() == m.result().type() ? m[x] : decline("the shape may change");
          }};
}

Rule reshape_there_and_back() {
  const Pattern x = any();
  return {"reshape there and back",
          op<Reshape>({one_of({op<Reshape>({x}).shared(), op<Regroup>({x}).shared()})}),
          [=](Match& m) -> Rewrite {
            return m[x].type() == m.result().type() ? m[x] : decline("the shape may change");
          }};
}

Rule empty_pad() {
  const Pattern x = any();
  const Pattern zeros = constant().when(
      [](const Var& var) { return var.contents && *var.contents == Dims(var.contents->size(), 0); });
  return {"empty pad", op<Pad>({x, zeros}), [=](Match& m) -> Rewrite { return m[x]; }};
}

Rule identity_transpose() {
  const Pattern x = any();
  const Pattern moved = op<Transpose>({x});
  return {"identity transpose", moved, [=](Match& m) -> Rewrite {
            return m.attrs<Transpose>(moved).permutation == axis_range(0, m[x].rank()) ? m[x]
                                                                                       : decline("axes move");
          }};
}

}  // namespace

Rules algebra_rules() {
  return {neutral_operand(),     small_power(),       division_by_power_of_two(),
          cast_there_and_back(), same_shape(),        reshape_there_and_back(),
          empty_pad(),           identity_transpose()};
}

}  // namespace sardonyx
