#include "onnx/ops/tabular.h"

#include <algorithm>
#include <numbers>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

/// Softmax in which a zero stays zero. A row of nothing else gives halves.
Val softmax_zero(Val x) {
  const Val powers = where(abs(x) <= 1e-7, 0, exp(x - max_keep(x, {-1})));
  const Val total = sum_keep(powers, {-1});
  return where(equal(total, 0), 0.5, powers / total);
}

/// With Winitzki's approximation of the inverse error function, by which the operators are defined.
Val probit(Val p) {
  constexpr double kShape = 0.147;
  const Val x = p * 2 - 1;
  const Val logarithm = log((1 - x) * (1 + x));
  const Val middle = logarithm * 0.5 + 2 / (std::numbers::pi * kShape);
  return apply(Math::kSign, x) * std::numbers::sqrt2 *
         sqrt(sqrt(middle * middle - logarithm / kShape) - middle);
}

}  // namespace

Tensor floats_tensor(const Import& n, std::string_view name) {
  const std::vector<float> values = n.floats_attr(name);
  return Tensor::of({std::ssize(values)}, values);
}

Tensor ints_tensor(const Import& n, std::string_view name) {
  const Shape values = n.ints_attr(name);
  return Tensor::of<int64_t>({std::ssize(values)}, values);
}

Tensor strings_tensor(const Import& n, std::string_view name) {
  std::vector<std::string> values = n.strings_attr(name);
  const Shape shape = {std::ssize(values)};
  return Tensor::of_strings(shape, std::move(values));
}

Tensor strings_or_ints(const Import& n, std::string_view strings, std::string_view ints) {
  const Tensor words = strings_tensor(n, strings);
  const Tensor numbers = ints_tensor(n, ints);
  require((words.size() > 0) != (numbers.size() > 0), "exactly one of '{}' and '{}' must be given", strings,
          ints);
  return words.size() > 0 ? words : numbers;
}

Val as_rows(Val x) {
  require(x.rank() == 1 || x.rank() == 2, "expected a vector or a matrix, got {}", x.type());
  return with_rank(x, 2);
}

Val feature_rows(Val x) {
  require(is_float(x.dtype()) || is_integer(x.dtype()), "expected numbers, got {}", x.type());
  return as_rows(x.dtype() == DType::kFloat64 ? x : cast(x, DType::kFloat32));
}

Transform transform_attr(const Import& n) {
  return static_cast<Transform>(
      choice_attr(n, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Val transformed(Val scores, Transform transform) {
  switch (transform) {
    case Transform::kSoftmax: return softmax(scores, -1);
    case Transform::kLogistic: return sigmoid(scores);
    case Transform::kSoftmaxZero: return softmax_zero(scores);
    case Transform::kProbit: return probit(scores);
    default: return scores;
  }
}

Val both_classes(Val score, double total) { return concat({total == 0 ? -score : total - score, score}, 1); }

Val best_label(const Tensor& labels, Val scores) {
  return gather(scores.builder().constant(labels), squeeze(arg_extreme(scores, {.axis = 1}), {1}), 0);
}

Val binary_label(const Tensor& labels, Val score, double threshold) {
  Builder& builder = score.builder();
  const auto label = [&](int64_t index) {
    return gather(builder.constant(labels), builder.integer(index), 0);
  };
  return squeeze(where(score > threshold, label(1), label(0)), {1});
}

}  // namespace sardonyx::onnx
