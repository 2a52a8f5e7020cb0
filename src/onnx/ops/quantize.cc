// The standard's quantized operators.

#include <tuple>

#include "onnx/import.h"
#include "onnx/quantized.h"
#include "onnx/window.h"
#include "ops/elementwise.h"
#include "ops/integer_product.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace sardonyx::onnx {
namespace {

bool is_single(Val x) { return x.type().known_size() == 1; }

/// Calls `convert` with x and with a scale and zero point that broadcast to it, whether they are one for all,
/// one for each place on an axis, or one for each block along it.
template <class Convert>
Val by_granularity(Import& n, Val x, Val scale, Val zero, Convert convert) {
  if (is_single(scale)) return convert(x, reshape(scale, {}), reshape(zero, {}));
  const int axis = n.axis_attr("axis", x.rank(), 1);
  const int64_t block = n.int_attr("block_size", 0);
  require(block >= 0 && block <= INT32_MAX, "the block size {} is out of range", block);
  require(block == 0 ? scale.rank() == 1 : scale.rank() == x.rank(), "the scale {} does not fit the input {}",
          scale.type(), x.type());
  const auto fitted = [&](Val parameter, const char* what) {
    if (parameter.rank() == 0) return parameter;
    require(parameter.rank() == scale.rank(), "the {} {} does not fit the scale {}", what, parameter.type(),
            scale.type());
    const std::string message = text("the {} does not fit along axis {}", what, axis);
    if (block == 0) {
      const Val spare = (size_of(parameter, 0) - size_of(x, axis)) * (size_of(parameter, 0) - 1);
      return unsqueeze(checked(parameter, {spare, -spare}, message), axis_range(1, x.rank() - axis));
    }
    Vals spare;
    for (int a = 0; a < x.rank(); ++a) {
      const auto step = static_cast<double>(a == axis ? block : 1);
      spare.push_back(size_of(parameter, a) - (size_of(x, a) + (step - 1)) / step);
      spare.push_back(-spare.back());
    }
    return checked(parameter, spare, message);
  };
  std::tie(scale, zero) = std::pair{fitted(scale, "scale"), fitted(zero, "zero point")};
  if (block == 0) return convert(x, scale, zero);

  const bool whole_blocks = floor_div(x.dim(axis), block) * block == x.dim(axis);
  const auto spread = [&](Val parameter) {
    if (parameter.rank() == 0) return parameter;
    return whole_blocks ? unsqueeze(parameter, {axis + 1})
                        : gather(parameter, iota(size_of(x, axis)) / static_cast<double>(block), axis);
  };
  if (!whole_blocks) return convert(x, spread(scale), spread(zero));
  const Val blocks = reshape(
      x, {shape_of(scale, axis_range(0, axis + 1)), block, shape_of(x, axis_range(axis + 1, x.rank()))});
  return flatten(convert(blocks, spread(scale), spread(zero)), axis, axis + 2);
}

Val as_list(Val x) { return x ? flatten(x, 0, x.rank()) : x; }
Val as_float(Val x) { return cast(x, DType::kFloat32); }

/// The scale from a sum to the steps of an output.
Val requantizing_scale(Val x_scale, Val weight_scale, Val y_scale) {
  return as_list(as_float(x_scale)) * as_list(as_float(weight_scale)) / as_list(as_float(y_scale));
}

/// Whether one IntegerProduct can take these operands of a matrix product.
bool fits_integer_product(const Quantized& a, const Quantized& b) {
  const auto is_one = [](Val x) { return !x || x.rank() == 0 || is_single(x); };
  const auto is_row = [](Val x) { return !x || x.rank() == 0 || product(x.dims()) == x.dim(-1); };
  return is_8_bit_integer(a.values.dtype()) && is_8_bit_integer(b.values.dtype()) && is_one(a.scale) &&
         is_one(a.zero) && is_row(b.scale) && is_row(b.zero);
}

/// A vector with one element for each row becomes a column.
Val by_rows(Val x) { return x && x.rank() == 1 && !is_single(x) ? unsqueeze(x, {1}) : x; }

Vals dynamic_quantize_linear(Import& n) {
  require(n.input(0).dtype() == DType::kFloat32, "expected floats, got {}", n.input(0).type());
  const auto [values, scale, zero] = quantize_dynamically(n.input(0));
  return {values, scale, zero};
}

Val matmul_integer(Import& n) {
  return quantized_matmul({n.input(0), {}, n.optional_input(2)}, {n.input(1), {}, n.optional_input(3)});
}

Val qlinear_matmul(Import& n) {
  const Quantized a{n.input(0), n.input(1), n.input(2)};
  const Quantized b{n.input(3), n.input(4), n.input(5)};
  if (!fits_integer_product(a, b) || !is_8_bit_integer(n.input(7).dtype()) || !is_single(n.input(6)) ||
      !is_single(n.input(7))) {
    const auto parameter = [](Val x) { return is_single(x) ? reshape(x, {}) : x; };
    return quantize(quantized_matmul(a, b), as_float(parameter(n.input(6))), parameter(n.input(7)));
  }
  return integer_matmul({.x = a.values,
                         .weights = b.values,
                         .x_zero = a.zero,
                         .weights_zero = b.zero,
                         .scale = requantizing_scale(a.scale, b.scale, n.input(6)),
                         .y_zero = n.input(7)});
}

Val integer_conv(Import& n, IntegerOperands operands) {
  const bool is_channels_last = n.flag("channels_last");
  const IntegerProduct op{window_attrs(n, operands.x), n.int_attr("group", 1)};
  if (!is_channels_last) operands.x = channels_last(operands.x);
  const Val y = integer_product(op, operands);
  return is_channels_last ? y : channels_first(y);
}

Val conv_integer(Import& n) {
  return integer_conv(n, {n.input(0), n.input(1), n.optional_input(2), n.optional_input(3)});
}

}  // namespace

Val import_quantize_linear(Import& n) {
  const DType to = n.has_input(2)                  ? n.input(2).dtype()
                   : n.int_attr("output_dtype", 0) ? n.dtype_attr("output_dtype")
                                                   : DType::kUInt8;
  require(n.int_attr("output_dtype", 0) == 0 || n.dtype_attr("output_dtype") == to,
          "output_dtype differs from the zero point's, {}", to);
  DType precision = n.input(0).dtype();
  if (precision != n.input(1).dtype() || !is_float(precision)) precision = DType::kFloat32;
  if (n.int_attr("precision", 0) != 0) precision = n.dtype_attr("precision");
  const bool saturate = n.flag("saturate", true);
  return by_granularity(n, cast(n.input(0), precision), cast(n.input(1), precision),
                        n.has_input(2) ? n.input(2) : n.builder().scalar(to, 0),
                        [&](Val x, Val scale, Val zero) { return quantize(x, scale, zero, saturate); });
}

Val import_dequantize_linear(Import& n) {
  const Val q = n.input(0);
  const Val zero = n.has_input(2) ? n.input(2) : n.builder().scalar(q.dtype(), 0);
  const DType to = n.int_attr("output_dtype", 0) != 0 ? n.dtype_attr("output_dtype") : n.input(1).dtype();
  return cast(by_granularity(n, q, n.input(1), zero, dequantize), to);
}

Val import_qlinear_conv(Import& n) {
  require(may_equal(product(n.input(1).dims()), 1) && may_equal(product(n.input(6).dims()), 1),
          "the input's and the output's scale must be one element each, but are {} and {}", n.input(1).type(),
          n.input(6).type());
  return integer_conv(n, {.x = n.input(0),
                          .weights = n.input(3),
                          .x_zero = n.input(2),
                          .weights_zero = n.input(5),
                          .offset = n.optional_input(8),
                          .scale = requantizing_scale(n.input(1), n.input(4), n.input(6)),
                          .y_zero = n.input(7)});
}

Val quantized_matmul(Quantized a, Quantized b) {
  if (fits_integer_product(a, b)) {
    const Val scale = a.scale ? as_list(as_float(a.scale)) * as_list(as_float(b.scale)) : Val();
    return integer_matmul(
        {.x = a.values, .weights = b.values, .x_zero = a.zero, .weights_zero = b.zero, .scale = scale});
  }
  const DType wide =
      is_integer(a.values.dtype()) && is_integer(b.values.dtype()) ? DType::kInt32 : DType::kFloat32;
  require(a.scale || wide == DType::kInt32, "expected integers, got {} and {}", a.values.type(),
          b.values.type());
  const auto centred = [&](Val values, Val zero) {
    return zero ? cast(values, wide) - cast(zero, wide) : cast(values, wide);
  };
  const Val sums = matmul(centred(a.values, by_rows(a.zero)), centred(b.values, b.zero));
  return a.scale ? as_float(sums) * (as_float(by_rows(a.scale)) * as_float(b.scale)) : sums;
}

Family quantized_operators() {
  return {kOnnxDomain,
          {
              {"QuantizeLinear", import_quantize_linear},
              {"DequantizeLinear", import_dequantize_linear},
              {"DynamicQuantizeLinear", dynamic_quantize_linear},
              {"MatMulInteger", matmul_integer},
              {"QLinearMatMul", qlinear_matmul},
              {"ConvInteger", conv_integer},
              {"QLinearConv", import_qlinear_conv},
          }};
}

}  // namespace sardonyx::onnx
