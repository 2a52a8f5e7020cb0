#include "ops/matmul.h"

#include "ir/infer.h"
#include "ops/elementwise.h"
#include "ops/gradients/rules.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

bool is_multipliable(DType dtype) { return is_float(dtype) || (is_integer(dtype) && bit_width(dtype) >= 32); }

void infer_matmul(Infer& s) {
  const auto& [transpose_a, transpose_b] = s.attrs<MatMul>();
  const Type& a = s.in(0);
  const Type& b = s.in(1);
  const bool narrow_b = a.dtype == DType::kFloat32 && is_float(b.dtype) && bit_width(b.dtype) == 16;
  require((a.dtype == b.dtype || narrow_b) && is_multipliable(a.dtype) && a.rank() >= 2 && b.rank() >= 2 &&
              may_equal(a.dim(transpose_a ? -2 : -1), b.dim(transpose_b ? -1 : -2)),
          "cannot multiply the matrices {}{} and {}{}", a, transpose_a ? " transposed" : "", b,
          transpose_b ? " transposed" : "");
  Dims dims = broadcast(Dims(a.dims.begin(), a.dims.end() - 2), Dims(b.dims.begin(), b.dims.end() - 2));
  dims.insert(dims.end(), {a.dim(transpose_a ? -1 : -2), b.dim(transpose_b ? -2 : -1)});
  s.add(a.dtype, std::move(dims));
}

}  // namespace

const OpDef MatMul::def = {.name = "MatMul", .infer = infer_matmul, .gradient = matmul_gradient};

Val matmul(Val a, Val b) {
  require(a.dtype() == b.dtype(), "cannot multiply {} and {}", a.type(), b.type());
  if (is_integer(a.dtype()) && !is_multipliable(a.dtype())) {
    return cast(matmul(cast(a, DType::kInt32), cast(b, DType::kInt32)), a.dtype());
  }
  const Val result = a.builder().add(
      MatMul{}, {a.rank() == 1 ? unsqueeze(a, {0}) : a, b.rank() == 1 ? unsqueeze(b, {1}) : b});
  Axes added;
  if (a.rank() == 1) added.push_back(result.rank() - 2);
  if (b.rank() == 1) added.push_back(result.rank() - 1);
  return squeeze(result, added);
}

}  // namespace sardonyx
