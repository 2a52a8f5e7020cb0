#include "ops/quantize.h"

#include "ir/infer.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

Dims broadcast_inputs(const Infer& s) {
  return broadcast(broadcast(s.in(0).dims, s.in(1).dims), s.in(2).dims);
}

void infer_quantize(Infer& s) {
  const DType to = s.in(2).dtype;
  require(is_float(s.in(0).dtype) && s.in(1).dtype == s.in(0).dtype, "cannot divide {} by the scale {}",
          s.in(0), s.in(1));
  require((is_integer(to) || is_float(to)) && bit_width(to) <= 16, "cannot quantize to {}", to);
  s.add(to, broadcast_inputs(s));
}

void infer_dequantize(Infer& s) {
  const DType from = s.in(0).dtype;
  require((is_integer(from) || is_float(from)) && s.in(2).dtype == from && s.in(1).dtype == DType::kFloat32,
          "cannot dequantize {} with the scale {} and the zero point {}", s.in(0), s.in(1), s.in(2));
  s.add(DType::kFloat32, broadcast_inputs(s));
}

void infer_byte_map(Infer& s) {
  ensure(is_8_bit_integer(s.in(0).dtype) && is_8_bit_integer(s.in(1).dtype) && s.in(1).known_size() == 256,
         "a table has a byte for each byte");
  s.add(s.in(1).dtype, s.in(0).dims);
}

}  // namespace

const OpDef ByteMap::def = {.name = "ByteMap", .infer = infer_byte_map};
const OpDef Quantize::def = {.name = "Quantize", .infer = infer_quantize, .folds_late = true};
const OpDef Dequantize::def = {.name = "Dequantize", .infer = infer_dequantize, .folds_late = true};

IntegerRange range_of(DType dtype) {
  const int count = 1 << bit_width(dtype);
  return is_signed_integer(dtype) ? IntegerRange{-count / 2, count / 2 - 1} : IntegerRange{0, count - 1};
}

Val quantize(Val x, Val scale, Val zero, bool saturate) {
  return x.builder().add(Quantize{saturate}, {x, scale, zero});
}

Val dequantize(Val q, Val scale, Val zero) {
  Builder& builder = q.builder();
  return builder.add(Dequantize{},
                     {q, cast(scale, DType::kFloat32), zero ? zero : builder.scalar(q.dtype(), 0)});
}

Quantized quantize_dynamically(Val x) {
  const Axes all = axis_range(0, x.rank());
  const Val low = minimum(squeeze(reduce(Reduce::Kind::kMin, x, all), all), 0);
  const Val high = maximum(squeeze(reduce(Reduce::Kind::kMax, x, all), all), 0);
  const Val scale = where(equal(high, low), 1, (high - low) / 255);
  const Val zero = cast(round(clamp(0 - low / scale, 0, 255)), DType::kUInt8);
  return {quantize(x, scale, zero), scale, zero};
}

}  // namespace sardonyx
