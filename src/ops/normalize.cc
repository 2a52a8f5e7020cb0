#include "ops/normalize.h"

#include "ir/infer.h"
#include "ops/elementwise.h"
#include "ops/gradients/rules.h"
#include "ops/log1p.h"
#include "ops/reduce.h"

namespace sardonyx {
namespace {

void infer_softmax(Infer& s) {
  require(is_float(s.in(0).dtype), "expected floats, got {}", s.in(0).dtype);
  ensure(s.in(0).dtype != DType::kFloat64, "a softmax of doubles is spelled out");
  normalize_axis(s.attrs<Softmax>().axis, s.in(0).rank());
  s.add(s.in(0));
}

void infer_layer_norm(Infer& s) {
  const Type& x = s.in(0);
  require(is_float(x.dtype) && x.rank() > 0, "expected rows of floats, got {}", x);
  ensure(x.dtype != DType::kFloat64, "a norm of doubles is spelled out");
  for (const size_t i : {1, 2}) {
    if (!s.has(i)) continue;
    require(s.in(i).dtype == x.dtype && s.in(i).rank() == 1 && may_equal(s.in(i).dim(0), x.dim(-1)),
            "the scale and bias must fit the rows of {}, but one is {}", x, s.in(i));
  }
  s.add(x);
}

}  // namespace

const OpDef Softmax::def = {.name = "Softmax", .infer = infer_softmax, .gradient = softmax_gradient};
const OpDef LayerNorm::def = {
    .name = "LayerNorm", .infer = infer_layer_norm, .gradient = layer_norm_gradient};

Val softmax(Val x, int axis, bool log) {
  if (x.dtype() != DType::kFloat64) return x.builder().add(Softmax{normalize_axis(axis, x.rank()), log}, {x});
  const Val shifted = x - max_keep(x, {axis});
  const Val powers = exp(shifted);
  if (!log) return powers / sum_keep(powers, {axis});
  // The maxima are counted apart, as their ones would swallow the small terms.
  const Val is_top = cast(equal(shifted, 0), x.dtype());
  return shifted - log1p(sum_keep(powers - is_top, {axis}) + (sum_keep(is_top, {axis}) - 1));
}

Val layer_norm(Val x, Val scale, Val bias, double epsilon, bool centered) {
  if (x.dtype() != DType::kFloat64) return x.builder().add(LayerNorm{epsilon, centered}, {x, scale, bias});
  if (centered) x = x - mean_keep(x, {-1});
  x = x * (1 / sqrt(mean_keep(x * x, {-1}) + epsilon));
  if (scale) x = x * scale;
  return bias ? x + bias : x;
}

}  // namespace sardonyx
