#include "ops/fourier.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_fourier(Infer& s) {
  const auto [inverse, onesided] = s.attrs<Fourier>();
  Type type = s.in(0);
  require(is_float(type.dtype) && type.rank() >= 2 && (may_equal(type.dim(-1), 1) || type.dim(-1) == 2),
          "expected signals of floats whose last axis has one or two parts, got {}", type);
  const std::optional<Dims> lengths = s.ints(1);
  require(lengths && lengths->size() == 1, "the length must be one integer, not {}", s.in(1));
  const Dim& length = lengths->front();
  require(!length.known() || length.value() > 0, "the length must be positive, not {}", length);
  type.dims[type.rank() - 2] = onesided && !inverse ? floor_div(length, 2) + 1 : length;
  type.dims.back() = onesided && inverse ? 1 : 2;
  s.add(std::move(type));
}

}  // namespace

const OpDef Fourier::def = {.name = "Fourier", .infer = infer_fourier, .shape_inputs = inputs_at(1)};

}  // namespace sardonyx
