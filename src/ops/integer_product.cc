#include "ops/integer_product.h"

#include <algorithm>

#include "ir/infer.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

using enum IntegerProduct::Input;

Dims convolved(const Type& x, const Type& weights, const Window& window, int64_t groups) {
  window.check(x);
  require(weights.rank() == x.rank() && groups >= 1 && may_equal(x.dim(-1), weights.dim(1) * groups) &&
              may_equal(floor_div(weights.dim(0), groups) * groups, weights.dim(0)),
          "cannot convolve {} channels with the weights {} in {} groups", x.dim(-1), weights.dims, groups);
  Dims dims = x.dims;
  for (int axis = 0; axis < window.rank(); ++axis) {
    dims[axis + 1] = slide(window, axis, dims[axis + 1], weights.dims[axis + 2]).output;
  }
  dims.back() = weights.dims[0];
  return dims;
}

Dims multiplied(const Type& x, const Type& weights, bool transposed) {
  const auto stack = [](const Type& type) { return std::span(type.dims).first(type.dims.size() - 2); };
  require(x.rank() >= 2 && weights.rank() >= 2 && may_equal(x.dim(-1), weights.dim(transposed ? -1 : -2)) &&
              (weights.rank() == 2 || std::ranges::equal(stack(x), stack(weights), may_equal)),
          "cannot multiply the matrices {} and {}{}", x, weights, transposed ? " transposed" : "");
  Dims dims = x.dims;
  dims.back() = weights.dim(transposed ? -2 : -1);
  return dims;
}

void infer_integer_product(Infer& s) {
  const auto& op = s.attrs<IntegerProduct>();
  const Type& x = s.in(kX);
  const Type& weights = s.in(kWeights);
  require(is_8_bit_integer(x.dtype) && is_8_bit_integer(weights.dtype),
          "expected int8 or uint8, got {} and {}", x, weights);
  Dims dims =
      op.window ? convolved(x, weights, *op.window, op.groups) : multiplied(x, weights, op.transpose_weights);

  const auto check = [&](size_t input, const char* what, DType dtype, const Dim& count) {
    if (!s.has(input)) return;
    const Type& type = s.in(input);
    const Dim size = product(type.dims);
    require(type.dtype == dtype && (may_equal(size, 1) || may_equal(size, count)),
            "the {} must be one {}{}, but is {}", what, dtype,
            count == 1 ? "" : text(" or {} of them", count), type);
  };
  check(kXZero, "input's zero point", x.dtype, 1);
  check(kWeightsZero, "weights' zero point", weights.dtype, dims.back());
  check(kOffset, "bias", DType::kInt32, dims.back());
  check(kScale, "scale", DType::kFloat32, dims.back());
  check(kBias, "bias", DType::kFloat32, dims.back());
  ensure((s.has(kScale) || !(s.has(kBias) || s.has(kYZero))) && (s.has(kYZero) || !s.has(kAddend)),
         "no stage of an integer product is skipped");

  DType dtype = s.has(kScale) ? DType::kFloat32 : DType::kInt32;
  if (s.has(kYZero)) {
    dtype = s.in(kYZero).dtype;
    require(is_8_bit_integer(dtype), "the output must be int8 or uint8, not {}", dtype);
    check(kYZero, "output's zero point", dtype, 1);
  }
  if (s.has(kAddend)) {
    require(s.in(kAddend).dtype == dtype && std::ranges::equal(s.in(kAddend).dims, dims, may_equal),
            "cannot add {} to {}{}", s.in(kAddend), dtype, dims);
  }
  s.add(dtype, std::move(dims));
}

/// x with its stack of matrices broadcast together with that of `other`.
Val stacked_like(Val x, Val other) {
  return expand(x, {shape_of(other, axis_range(0, other.rank() - 2)), 1, 1});
}

}  // namespace

const OpDef IntegerProduct::def = {.name = "IntegerProduct", .infer = infer_integer_product};

std::string IntegerProduct::describe() const {
  return window              ? window->describe() + (groups == 1 ? "" : text(" groups={}", groups))
         : transpose_weights ? "NT"
                             : "NN";
}

IntegerOperands IntegerOperands::of(Builder& builder, const Node& node) {
  const auto at = [&](size_t input) { return builder.val(node.input(input)); };
  return {at(kX),     at(kWeights), at(kXZero), at(kWeightsZero), at(kOffset),
          at(kScale), at(kBias),    at(kYZero), at(kAddend)};
}

Val integer_product(IntegerProduct op, const IntegerOperands& operands) {
  const auto& [x, weights, x_zero, weights_zero, offset, scale, bias, y_zero, addend] = operands;
  return x.builder().add(std::move(op),
                         {x, weights, x_zero, weights_zero, offset, scale, bias, y_zero, addend});
}

Val integer_matmul(IntegerOperands operands) {
  const Val a = operands.x;
  const Val b = operands.weights;
  if (a.rank() == 1) operands.x = unsqueeze(a, {0});
  if (b.rank() == 1) operands.weights = unsqueeze(b, {1});
  if (b.rank() > 2) {
    operands.weights = stacked_like(b, operands.x);
    operands.x = stacked_like(operands.x, b);
  }
  const Val result = integer_product({}, operands);
  Axes added;
  if (a.rank() == 1) added.push_back(result.rank() - 2);
  if (b.rank() == 1) added.push_back(result.rank() - 1);
  return squeeze(result, added);
}

}  // namespace sardonyx
