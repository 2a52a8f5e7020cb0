#include "ops/matmul.h"

#include <cmath>

#include "onnx/import.h"
#include "ops/activation.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace sardonyx::onnx {
namespace {

Val times(Val x, double factor) { return factor == 1 ? x : x * factor; }

Val import_gemm(Import& n) {
  const Val a = n.input(0);
  const Val b = n.input(1);
  require(a.rank() >= 1 && b.rank() == 2 && a.dtype() == b.dtype(), "cannot multiply {} by the matrix {}",
          a.type(), b.type());
  const double alpha = n.float_attr("alpha", 1);
  const double beta = n.float_attr("beta", 1);
  // Integers pass through floats only for a factor that is a fraction.
  const bool fractional = is_integer(a.dtype()) && (alpha != std::trunc(alpha) || beta != std::trunc(beta));
  const auto widened = [&](Val x) { return fractional ? cast(x, DType::kFloat64) : x; };

  const Val product =
      n.builder().add(MatMul{a.rank() > 1 && n.flag("transA"), n.flag("transB")}, {with_rank(a, 2), b});
  Val result = times(widened(a.rank() == 1 ? squeeze(product, {0}) : product), alpha);
  if (n.has_input(2) && beta != 0) {
    require(n.input(2).rank() <= result.rank(), "cannot add {} to {}", n.input(2).type(), result.type());
    result = result + times(widened(n.input(2)), beta);
  }
  return cast(result, a.dtype());
}

Val import_grouped_matmul(Import& n) {
  const Val product = n.builder().add(GroupedMatMul{n.flag("transB")},
                                      {n.input(0), n.input(1), cast(n.input(2), DType::kInt64)});
  if (!n.has_input(3)) return product;
  require(n.input(3).rank() == 2, "the bias must have a row for each group, but is {}", n.input(3).type());
  return product + gather(n.input(3), n.input(2), 0);
}

Val import_fused_gemm(Import& n) {
  Activation activation = Activation::named(n.string_attr("activation"));
  activation.alpha = n.float_attr("activation_alpha", activation.alpha);
  activation.beta = n.float_attr("activation_beta", activation.beta);
  return activate(activation, import_gemm(n));
}

Val import_fused_matmul(Import& n) {
  const auto operand = [&](size_t index, const char* moves_batch, const char* transposes) {
    Val x = n.input(index);
    if (x.rank() > 2 && n.flag(moves_batch)) x = move_axis(x, 0, -2);
    return x.rank() > 1 && n.flag(transposes) ? move_axis(x, -1, -2) : x;
  };
  return times(matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")),
               n.float_attr("alpha", 1));
}

}  // namespace

Family matmul_family() {
  return {kOnnxDomain,
          {
              {"MatMul", [](Import& n) { return matmul(n.input(0), n.input(1)); }},
              {"Gemm", import_gemm},
              {"GroupedMatMul", import_grouped_matmul},
          }};
}

Family fused_matmul_family() {
  return {kMicrosoftDomain,
          {
              {"FusedGemm", import_fused_gemm},
              {"FusedMatMul", import_fused_matmul},
              {"TransposeMatMul", import_fused_matmul},
          }};
}

}  // namespace sardonyx::onnx
