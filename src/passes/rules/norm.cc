// Norms and softmax as exporters spell them out. A layer norm is found in steps: first the RMS norm in it,
// then the subtracted mean before that, then the scale and the bias after it.

#include "ops/elementwise.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/pattern.h"

namespace sardonyx {
namespace {

Pattern float_value() {
  return any().when(
      [](const Var& var) { return is_float(var.type.dtype) && var.type.dtype != DType::kFloat64; });
}

Pattern reduced(Reduce::Kind kind, const Pattern& x) {
  return op<Reduce>({x}).when([=](const Var& var) {
    const Reduce& reduce = *produced_by<Reduce>(&var);
    return reduce.kind == kind && reduce.axes.size() == 1;
  });
}

Pattern row_mean(const Pattern& x) {
  return reduced(Reduce::Kind::kMean, x).when([](const Var& var) {
    return produced_by<Reduce>(&var)->axes[0] == var.type.rank() - 1;
  });
}

Pattern reciprocal_root(const Pattern& x) {
  return one_of({1 / math(Math::kSqrt, {x}), math(Math::kPow, {x, -0.5})});
}

/// `v` as a vector, if it has one value for each column of `x`. Otherwise it is absent.
Val as_row(Val v, Val x) {
  if (v.rank() == 0 || v.rank() > x.rank() || v.dim(-1) != x.dim(-1)) return {};
  for (int axis = 0; axis + 1 < v.rank(); ++axis) {
    if (v.dim(axis) != 1) return {};
  }
  return squeeze(v, axis_range(0, v.rank() - 1));
}

Rule rms_norm() {
  const Pattern x = float_value();
  const Pattern epsilon = number();
  const Pattern power = row_mean(x * x) + epsilon;
  return {"rms norm", one_of({x / math(Math::kSqrt, {power}), x * reciprocal_root(power)}),
          [=](Match& m) -> Rewrite { return layer_norm(m[x], {}, {}, m.number(epsilon), false); }};
}

Rule centered_norm() {
  const Pattern x = any();
  const Pattern norm = op<LayerNorm>({x - row_mean(x)});
  return {"centered norm", norm, [=](Match& m) -> Rewrite {
            const Vals inputs = m.builder().vals(m.root().inputs());
            return layer_norm(m[x], inputs[1], inputs[2], m.attrs<LayerNorm>(norm).epsilon);
          }};
}

Rule scaled_norm() {
  const Pattern x = any();
  const Pattern norm = op<LayerNorm>({x});
  const Pattern factor = any();
  return {"scaled norm", norm * factor, [=](Match& m) -> Rewrite {
            if (m.node(norm).input(1) != nullptr || m.node(norm).input(2) != nullptr) {
              return decline("it has a scale or a bias already");
            }
            const Val scale = as_row(m[factor], m[x]);
            if (!scale) return decline("the factor is not one row");
            return m.builder().add(m.node(norm).op, {m[x], scale, {}});
          }};
}

Rule biased_norm() {
  const Pattern x = any();
  const Pattern norm = op<LayerNorm>({x});
  const Pattern term = any();
  return {"biased norm", norm + term, [=](Match& m) -> Rewrite {
            if (m.node(norm).input(2) != nullptr) return decline("it has a bias already");
            const Val bias = as_row(m[term], m[x]);
            if (!bias) return decline("the term is not one row");
            return m.builder().add(m.node(norm).op, {m[x], m.builder().val(m.node(norm).input(1)), bias});
          }};
}

/// TensorFlow's form, in which the scale joins the deviation first.
Rule affine_layer_norm() {
  const Pattern x = float_value();
  const Pattern epsilon = number();
  const Pattern scale = constant();
  const Pattern bias = constant();
  const Pattern mean = row_mean(x);
  const Pattern deviation = x - mean;
  const Pattern factor = reciprocal_root(row_mean(deviation * deviation) + epsilon) * scale;
  return {"affine layer norm", x * factor + (bias - mean * factor), [=](Match& m) -> Rewrite {
            const Val scale_row = as_row(m[scale], m[x]);
            const Val bias_row = as_row(m[bias], m[x]);
            if (!scale_row || !bias_row) return decline("the scale or the bias is not one row");
            return layer_norm(m[x], scale_row, bias_row, m.number(epsilon));
          }};
}

/// Without the subtracted maximum it would overflow where Softmax does not, so that form stays.
Rule spelled_softmax() {
  const Pattern x = any();
  const Pattern top = reduced(Reduce::Kind::kMax, x);
  const Pattern shifted = x - top;
  const Pattern powers = math(Math::kExp, {shifted});
  const Pattern total = reduced(Reduce::Kind::kSum, powers);
  const Pattern log_total = math(Math::kLog, {total});
  return {"softmax", one_of({powers / total, shifted - log_total}), [=](Match& m) -> Rewrite {
            const int axis = m.attrs<Reduce>(top).axes[0];
            if (axis != m.attrs<Reduce>(total).axes[0]) return decline("the axes differ");
            // Doubles are spelled out again, which changes only the logarithm: it gains accuracy near zero.
            if (m[x].dtype() == DType::kFloat64 && !m[log_total]) return decline("it would stay as it is");
            return softmax(m[x], axis, static_cast<bool>(m[log_total]));
          }};
}

}  // namespace

Rules norm_rules() {
  return {rms_norm(), centered_norm(), scaled_norm(), biased_norm(), affine_layer_norm(), spelled_softmax()};
}

}  // namespace sardonyx
