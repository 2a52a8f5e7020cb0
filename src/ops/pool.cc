#include "ops/pool.h"

#include "ir/infer.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

void infer_pool(Infer& s) {
  const auto& [kind, taps, window, indices] = s.attrs<Pool>();
  Type type = s.in(0);
  window.check(type);
  require(std::ssize(taps) == window.rank(), "expected a window of {} sizes, got {}", window.rank(), taps);
  const bool bytes = type.dtype == DType::kInt8 || type.dtype == DType::kUInt8;
  require(is_float(type.dtype) || (bytes && kind == Pool::Kind::kMax), "cannot pool elements of type {}",
          type.dtype);
  for (int axis = 0; axis < window.rank(); ++axis)
    type.dims[axis + 1] = slide(window, axis, type.dims[axis + 1], taps[axis]).output;
  s.add(type);
  if (indices != Pool::Indices::kNone) s.add(DType::kInt64, std::move(type.dims));
}

}  // namespace

const OpDef Pool::def = {.name = "Pool", .infer = infer_pool, .gradient = pool_gradient};

std::string Pool::describe() const {
  static constexpr std::string_view kNames[] = {"max", "mean", "padded_mean", "sum"};
  return text("{} taps={} {}", kNames[static_cast<int>(kind)], taps, window.describe());
}

}  // namespace sardonyx
