#include "ops/determinant.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_determinant(Infer& s) {
  const Type& x = s.in(0);
  require(is_float(x.dtype) && x.rank() >= 2 && may_equal(x.dim(-1), x.dim(-2)),
          "expected square matrices of floats, got {}", x);
  s.add(x.dtype, Dims(x.dims.begin(), x.dims.end() - 2));
}

}  // namespace

const OpDef Determinant::def = {.name = "Determinant", .infer = infer_determinant};

}  // namespace sardonyx
