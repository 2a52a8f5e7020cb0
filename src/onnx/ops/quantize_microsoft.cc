// The 8-bit operators that ONNX Runtime's quantizer and optimizer write. Most are a float operator between a
// Dequantize and a Quantize, the same as in a QDQ model, and the same rules then make them quick.

#include "onnx/heads.h"
#include "onnx/import.h"
#include "onnx/quantized.h"
#include "onnx/window.h"
#include "ops/elementwise.h"
#include "ops/integer_product.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

Val scalar_at(const Import& n, size_t input) {
  return n.has_input(input) ? reshape(n.input(input), {}) : Val();
}

/// The real values of an input that its scale and zero point follow.
Val real_at(const Import& n, size_t input) {
  return dequantize(n.input(input), reshape(n.input(input + 1), {}), scalar_at(n, input + 2));
}

/// `y` by the scale at `input` and the zero point after it.
Val quantized_at(const Import& n, size_t input, Val y) {
  const Val zero =
      n.has_input(input + 1) ? scalar_at(n, input + 1) : n.builder().scalar(n.input(0).dtype(), 0);
  return quantize(y, reshape(n.input(input), {}), zero);
}

Val qlinear_concat(Import& n) {
  Vals parts;
  for (size_t input = 2; input < n.input_count(); input += 3) parts.push_back(real_at(n, input));
  return quantized_at(n, 0, concat(parts, n.axis_attr("axis", n.input(2).rank())));
}

Val qlinear_average_pool(Import& n) {
  const Val x = real_at(n, 0);
  const Pool op{n.flag("count_include_pad") ? Pool::Kind::kPaddedMean : Pool::Kind::kMean,
                n.ints_attr("kernel_shape"), window_attrs(n, x)};
  return quantized_at(n, 3,
                      n.flag("channels_last") ? n.builder().add(op, {x})
                                              : channels_first(n.builder().add(op, {channels_last(x)})));
}

Val qlinear_global_average_pool(Import& n) {
  const Val x = real_at(n, 0);
  const int last = n.flag("channels_last") ? 1 : 0;
  return quantized_at(n, 3, mean_keep(x, axis_range(2 - last, x.rank() - last)));
}

Val qlinear_softmax(Import& n) {
  const Val x = real_at(n, 0);
  const int axis = n.axis_attr("axis", x.rank(), -1);
  // Before opset 13, Softmax took all the axes from `axis` on together.
  const bool flattens = n.int_attr("opset") < 13;
  return quantized_at(
      n, 3, flattens ? reshape(softmax(flatten(x, axis, x.rank()), axis), {shape_of(x)}) : softmax(x, axis));
}

Val qgemm(Import& n) {
  require(n.input(0).rank() == 2 && n.input(3).rank() == 2, "expected matrices, got {} and {}",
          n.input(0).type(), n.input(3).type());
  const IntegerProduct op{.transpose_weights = n.flag("transB")};
  IntegerOperands operands{n.flag("transA") ? transpose(n.input(0), {1, 0}) : n.input(0), n.input(3),
                           n.input(2), n.input(5)};
  Val scale = scalar_at(n, 1) * n.float_attr("alpha", 1.0F) * n.input(4);
  if (n.has_input(7)) scale = scale / scalar_at(n, 7);
  const Val offset = n.optional_input(6);
  if (offset && offset.rank() == 2 && offset.dim(0) != 1) {
    const Val y = cast(integer_product(op, operands) + offset, DType::kFloat32) * scale;
    return n.has_input(7) ? quantize(y, n.builder().scalar(DType::kFloat32, 1), reshape(n.input(8), {})) : y;
  }
  operands.offset = offset;
  operands.scale = scale;
  if (n.has_input(7)) operands.y_zero = n.input(8);
  return integer_product(op, operands);
}

Val dynamic_quantize_matmul(Import& n) {
  const Quantized weights{n.input(1), n.input(2), n.optional_input(3)};
  return plus_optional(quantized_matmul(quantize_dynamically(n.input(0)), weights), n.optional_input(4));
}

Val matmul_integer_to_float(Import& n) {
  const Val y = quantized_matmul({n.input(0), n.input(2), n.optional_input(4)},
                                 {n.input(1), n.input(3), n.optional_input(5)});
  return plus_optional(cast(y, n.input(2).dtype()), n.optional_input(6));
}

Vals qattention(Import& n) {
  const Val all = quantized_matmul({n.input(0), n.input(3), n.optional_input(6)},
                                   {n.input(1), n.input(4), n.optional_input(7)});
  return attend_to_projection(n, cast(all, n.input(2).dtype()) + n.input(2), n.optional_input(5),
                              n.optional_input(8), {});
}

/// Only the weights are taken as quantized: the inputs and the state stay floats, which is more exact.
Vals dynamic_quantize_lstm(Import& n) {
  const auto weights = [&](size_t input, size_t scale) {
    require(n.input(input).rank() == 3, "the weights must have rank 3, but are {}", n.input(input).type());
    const auto by_column = [&](Val x) { return reshape(x, {size_of(n.input(input), 0), 1, -1}); };
    return transpose(dequantize(n.input(input), by_column(n.input(scale)), by_column(n.input(scale + 1))),
                     {0, 2, 1});
  };
  return lstm_with_weights(n, weights(1, 8), weights(2, 10));
}

}  // namespace

Family quantized_microsoft_operators() {
  return {kMicrosoftDomain,
          {
              {"QuantizeLinear", import_quantize_linear},
              {"DequantizeLinear", import_dequantize_linear},
              {"QLinearConv", import_qlinear_conv},
              {"QLinearAdd", [](Import& n) { return quantized_at(n, 6, real_at(n, 0) + real_at(n, 3)); }},
              {"QLinearMul", [](Import& n) { return quantized_at(n, 6, real_at(n, 0) * real_at(n, 3)); }},
              {"QLinearWhere",
               [](Import& n) { return quantized_at(n, 7, where(n.input(0), real_at(n, 1), real_at(n, 4))); }},
              {"QLinearSigmoid", [](Import& n) { return quantized_at(n, 3, sigmoid(real_at(n, 0))); }},
              {"QLinearLeakyRelu",
               [](Import& n) {
                 return quantized_at(n, 3,
                                     apply({Math::kLeakyRelu, n.float_attr("alpha", 0.01F)}, real_at(n, 0)));
               }},
              {"QLinearConcat", qlinear_concat},
              {"QLinearAveragePool", qlinear_average_pool},
              {"QLinearGlobalAveragePool", qlinear_global_average_pool},
              {"QLinearSoftmax", qlinear_softmax},
              {"QGemm", qgemm},
              {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
              {"MatMulIntegerToFloat", matmul_integer_to_float},
              {"QAttention", qattention},
              {"DynamicQuantizeLSTM", dynamic_quantize_lstm},
          }};
}

}  // namespace sardonyx::onnx
