#include "ops/reduce.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_reduce(Infer& s) {
  const auto& [kind, axes] = s.attrs<Reduce>();
  Type type = s.in(0);
  const bool orders = kind == Reduce::Kind::kMin || kind == Reduce::Kind::kMax;
  require(is_float(type.dtype) || is_integer(type.dtype) || (orders && type.dtype == DType::kBool),
          "cannot reduce elements of type {}", type.dtype);
  for (const int axis : axes) type.dims[normalize_axis(axis, type.rank())] = 1;
  s.add(std::move(type));
}

}  // namespace

const OpDef Reduce::def = {.name = "Reduce", .infer = infer_reduce};

std::string Reduce::describe() const {
  static constexpr std::string_view kNames[] = {"sum", "mean", "product", "min", "max"};
  return text("{} axes={}", kNames[static_cast<int>(kind)], axes);
}

Val reduce(Reduce::Kind kind, Val x, const Axes& axes) {
  Axes normalized;
  for (const int axis : axes) normalized.push_back(normalize_axis(axis, x.rank()));
  return axes.empty() ? x : x.builder().add(Reduce{kind, sorted(normalized)}, {x});
}

}  // namespace sardonyx
