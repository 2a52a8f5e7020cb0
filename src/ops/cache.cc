#include "ops/cache.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_grow_cache(Infer& s) {
  const int axis = s.attrs<GrowCache>().axis;
  const Type& past = s.in(GrowCache::kPast);
  Dims dims = past.dims;
  for (const size_t input : {GrowCache::kBuffer, GrowCache::kFresh, GrowCache::kUpdate}) {
    if (!s.has(input)) continue;
    const Type& part = s.in(input);
    bool fits = part.dtype == past.dtype && part.rank() == past.rank();
    for (int a = 0; fits && a < past.rank(); ++a) {
      fits = a == axis || may_equal(part.dim(a), past.dim(a));
      if (a != axis && part.dim(a).known()) dims[static_cast<size_t>(a)] = part.dim(a);
    }
    require(fits, "cannot join {} and {} on axis {}", past, part, axis);
  }
  if (s.has(GrowCache::kStarts)) {
    const Type& starts = s.in(GrowCache::kStarts);
    require(starts.dtype == DType::kInt64 && starts.rank() == 1 && may_equal(starts.dim(0), past.dim(0)),
            "expected a start for each of {} sequences, got {}", past.dim(0), starts);
  }
  const Dim& capacity = s.in(GrowCache::kBuffer).dim(axis);
  const Dim length = past.dim(axis) + s.in(GrowCache::kFresh).dim(axis);
  Dim& size = dims[static_cast<size_t>(axis)] = Dim::unknown();
  if (capacity.known() && length.known() && past.dim(axis).known()) {
    size = grows_in_place(capacity.value(), past.dim(axis).value(), length.value()) ? capacity : length;
  }
  s.add(past.dtype, std::move(dims));
  s.add(DType::kInt64, {});
}

}  // namespace

const OpDef GrowCache::def = {.name = "GrowCache", .infer = infer_grow_cache, .moves_only = true};

}  // namespace sardonyx
