#include "ops/reduce.h"

#include <cmath>

#include "ir/infer.h"
#include "ops/elementwise.h"
#include "ops/gradients/rules.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

bool orders(Reduce::Kind kind) { return kind == Reduce::Kind::kMin || kind == Reduce::Kind::kMax; }

void require_numbers(DType dtype) {
  require(is_float(dtype) || dtype == DType::kInt32 || dtype == DType::kInt64,
          "cannot reduce elements of type {}", dtype);
}

/// Integers as int32 or int64. The cast back restores them, and what wrapped on the way.
Val as_signed(Val x) {
  if (!is_integer(x.dtype()) || x.dtype() == DType::kInt32) return x;
  return cast(x, bit_width(x.dtype()) < 32 ? DType::kInt32 : DType::kInt64);
}

/// Turns the order of uint64s, once cast, into that of int64s, and back.
Val flip_sign_bit(Val x) { return apply(Math::kXor, x, x.builder().integer(INT64_MIN)); }

Val in_signed_order(Val x) {
  return x.dtype() == DType::kUInt64 ? flip_sign_bit(as_signed(x)) : as_signed(x);
}

Val integer_extreme(const Reduce& op, Val x) {
  const DType dtype = x.dtype();
  if (dtype == DType::kUInt8 || dtype == DType::kInt32 || dtype == DType::kInt64)
    return x.builder().add(op, {x});
  const Val extreme = x.builder().add(op, {in_signed_order(x)});
  if (dtype == DType::kUInt64) return cast(flip_sign_bit(extreme), dtype);
  // An empty axis gives the wider type's identity.
  const double range = std::ldexp(1.0, bit_width(dtype));
  const double least = is_signed_integer(dtype) ? -range / 2 : 0;
  return cast(clamp(extreme, least, least + range - 1), dtype);
}

Val integer_mean(Val x, const Axes& axes) {
  const DType wide = x.dtype() == DType::kUInt64 ? DType::kUInt64 : DType::kInt64;
  Val count = x.builder().integer(1);
  for (const int axis : axes) count = count * size_of(x, axis);
  return cast(sum_keep(cast(x, wide), axes) / cast(maximum(count, 1), wide), x.dtype());
}

void infer_map_reduce(Infer& s) {
  const auto& [chain, reduce] = s.attrs<MapReduce>();
  Dims dims = s.in(0).dims;
  for (size_t i = 1; i < s.input_count(); ++i) dims = broadcast(dims, s.in(i).dims);
  for (const int axis : reduce.axes) dims[axis] = 1;
  s.add(chain.instructions.back().dtype, std::move(dims));
}

void infer_arg_extreme(Infer& s) {
  require_numbers(s.in(0).dtype);
  Dims dims = s.in(0).dims;
  Dim& searched = dims[normalize_axis(s.attrs<ArgExtreme>().axis, s.in(0).rank())];
  const bool empty = searched == 0;
  searched = 1;
  require(!empty || may_equal(product(dims), 0), "an empty axis has no extreme: {}", s.in(0));
  s.add(DType::kInt64, std::move(dims));
}

void infer_cumulate(Infer& s) {
  const Cumulate& op = s.attrs<Cumulate>();
  require_numbers(s.in(0).dtype);
  require(op.kind != Cumulate::Kind::kLogSumExp || is_float(s.in(0).dtype), "expected floats, got {}",
          s.in(0).dtype);
  normalize_axis(op.axis, s.in(0).rank());
  s.add(s.in(0));
}

void infer_reduce(Infer& s) {
  const auto& [kind, axes] = s.attrs<Reduce>();
  Type type = s.in(0);
  if (!orders(kind) || (type.dtype != DType::kBool && type.dtype != DType::kUInt8))
    require_numbers(type.dtype);
  ensure(kind != Reduce::Kind::kMean || is_float(type.dtype), "only floats have a mean");
  for (const int axis : axes) type.dims[normalize_axis(axis, type.rank())] = 1;
  s.add(std::move(type));
}

}  // namespace

const OpDef Reduce::def = {.name = "Reduce", .infer = infer_reduce, .gradient = reduce_gradient};

const OpDef MapReduce::def = {.name = "MapReduce", .infer = infer_map_reduce};
const OpDef ArgExtreme::def = {.name = "ArgExtreme", .infer = infer_arg_extreme};
const OpDef Cumulate::def = {.name = "Cumulate", .infer = infer_cumulate, .gradient = cumulate_gradient};

std::string Reduce::describe() const {
  static constexpr std::string_view kNames[] = {"sum", "mean", "product", "min", "max"};
  return text("{} axes={}", kNames[static_cast<int>(kind)], axes);
}

Val reduce(Reduce::Kind kind, Val x, const Axes& axes) {
  Axes normalized;
  for (const int axis : axes) normalized.push_back(normalize_axis(axis, x.rank()));
  if (axes.empty()) return x;
  const Reduce op{kind, sorted(normalized)};
  if (!is_integer(x.dtype())) return x.builder().add(op, {x});
  if (kind == Reduce::Kind::kMean) return integer_mean(x, op.axes);
  return orders(kind) ? integer_extreme(op, x) : cast(x.builder().add(op, {as_signed(x)}), x.dtype());
}

Val safe_unit(Val x, const Axes& axes) {
  const Val top = max_keep(abs(x), axes);
  return where((top > 0) & (top < INFINITY), top, 1);
}

Val euclidean_norm(Val x, const Axes& axes) {
  x = widen(x);
  const Val unit = safe_unit(x, axes);
  const Val scaled = x / unit;
  return sqrt(sum_keep(scaled * scaled, axes)) * unit;
}

Val arg_extreme(Val x, const ArgExtreme& op) { return x.builder().add(op, {in_signed_order(x)}); }
Val cumulate(Val x, const Cumulate& op) { return cast(x.builder().add(op, {as_signed(x)}), x.dtype()); }

}  // namespace sardonyx
