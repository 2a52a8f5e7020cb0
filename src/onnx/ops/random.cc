#include "ops/random.h"

#include <bit>

#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace sardonyx::onnx {
namespace {

std::optional<uint64_t> float_seed(const Import& n) {
  return n.has("seed") ? std::optional<uint64_t>(std::bit_cast<uint32_t>(n.float_attr("seed")))
                       : std::nullopt;
}

Val draw_uniform(const Import& n, Val shape, DType dtype) {
  const double low = n.float_attr("low", 0.0F);
  return uniform(shape, dtype, float_seed(n)) * (n.float_attr("high", 1.0F) - low) + low;
}

Val draw_normal(const Import& n, Val shape, DType dtype) {
  return normal(shape, dtype, float_seed(n)) * n.float_attr("scale", 1.0F) + n.float_attr("mean", 0.0F);
}

/// The shape and the default dtype come from the input, if there is one.
template <Val (*kDraw)(const Import&, Val, DType)>
Val import_random(Import& n) {
  const bool like = n.op_type().ends_with("Like");
  const DType dtype = n.dtype_attr("dtype", like ? n.input(0).dtype() : DType::kFloat32);
  require(is_float(dtype), "random numbers must be floats, not {}", dtype);
  return cast(kDraw(n, like ? shape_of(n.input(0)) : n.builder().ints(n.ints_attr("shape")), dtype), dtype);
}

Val import_bernoulli(Import& n) {
  const Val p = widen(n.input(0));
  return cast(uniform(shape_of(p), p.dtype(), float_seed(n)) < p, n.dtype_attr("dtype", n.input(0).dtype()));
}

/// Each sample is a point below the total weight, looked up among the running totals.
Val import_multinomial(Import& n) {
  const Val logits = widen(n.input(0));
  require(logits.rank() == 2, "expected [batch, classes], got {}", logits.type());
  const Val weights = cast(exp(logits - max_keep(logits, {1})), DType::kFloat64);
  const Val totals = cumulate(weights, {Cumulate::Kind::kSum, 1});
  const Val shape = make_shape(n.builder(), {size_of(logits, 0), n.int_attr("sample_size", 1)});
  const Val points = uniform(shape, DType::kFloat64, float_seed(n)) * max_keep(totals, {1});
  const Val last = size_of(logits, 1) - 1;
  const Val classes = minimum(n.builder().add(SearchSorted{}, {totals, points}), last);
  return cast(checked(classes, {last}, "there are no classes to draw from"),
              n.dtype_attr("dtype", DType::kInt32));
}

Vals import_dropout(Import& n) {
  const Val x = n.input(0);
  if (!n.has_input(2) || n.constant_number(2) == 0 || n.optional_input(1).number() == 0) {
    if (!n.wants_output(1)) return {x};
    return {x, expand(n.builder().scalar(n.opset() < 10 ? x.dtype() : DType::kBool, 1), {shape_of(x)})};
  }
  const Val real = widen(x);
  const Val ratio =
      n.has_input(1) ? reshape(cast(n.input(1), real.dtype()), {}) : n.builder().scalar(real.dtype(), 0.5);
  const Val invalid = cast(~((ratio >= 0) & (ratio < 1)), DType::kInt64);
  const Val scale = checked(1 / (1 - ratio), {-invalid}, "the ratio must be at least 0 and below 1");
  const auto seed = n.has("seed") ? std::optional<uint64_t>(n.int_attr("seed")) : std::nullopt;
  const Val kept = uniform(shape_of(x), real.dtype(), seed) >= ratio;
  return {cast(real * where(kept, scale, 0), x.dtype()), kept};
}

}  // namespace

Family random_family() {
  return {kOnnxDomain,
          {
              {"RandomUniform", import_random<draw_uniform>},
              {"RandomUniformLike", import_random<draw_uniform>},
              {"RandomNormal", import_random<draw_normal>},
              {"RandomNormalLike", import_random<draw_normal>},
              {"Bernoulli", import_bernoulli},
              {"Multinomial", import_multinomial},
              {"Dropout", import_dropout},
          }};
}

}  // namespace sardonyx::onnx
