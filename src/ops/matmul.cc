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

void infer_grouped_matmul(Infer& s) {
  const Type& x = s.in(0);
  const Type& weights = s.in(1);
  const Type& groups = s.in(2);
  const bool transposed = s.attrs<GroupedMatMul>().transpose_weights;
  require(is_float(x.dtype) && x.dtype == weights.dtype && x.rank() == 2 && weights.rank() == 3 &&
              may_equal(x.dim(1), weights.dim(transposed ? 2 : 1)),
          "cannot multiply the rows {} by the matrices {}{}", x, weights, transposed ? " transposed" : "");
  require(groups.dtype == DType::kInt64 && groups.rank() == 2 && may_equal(groups.dim(0), x.dim(0)),
          "the group indices {} do not fit the rows {}", groups, x);
  s.add(x.dtype, {x.dim(0), groups.dim(1), weights.dim(transposed ? 1 : 2)});
}

}  // namespace

const OpDef MatMul::def = {.name = "MatMul", .infer = infer_matmul, .gradient = matmul_gradient};
const OpDef GroupedMatMul::def = {.name = "GroupedMatMul", .infer = infer_grouped_matmul};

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
