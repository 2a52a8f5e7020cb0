#include "ops/cache.h"

#include <cstring>

#include "cpu/strided_copy.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

Step bind_grow_cache(Binding& b) {
  const int axis = b.attrs<GrowCache>().axis;
  const Operand& buffer = b.in(GrowCache::kBuffer);
  const int64_t capacity = buffer.dim(axis);
  const int64_t past = b.in(GrowCache::kPast).dim(axis);
  const int64_t fresh = b.in(GrowCache::kFresh).dim(axis);
  const bool updates = b.has(GrowCache::kUpdate);
  const int64_t update = updates ? b.in(GrowCache::kUpdate).dim(axis) : 0;
  const int64_t width =
      buffer.size_between(axis + 1, buffer.rank()) * static_cast<int64_t>(element_size(buffer.dtype));
  const int64_t lines = buffer.size_between(0, axis);
  const int64_t sequences = updates ? buffer.dim(0) : 0;
  const bool in_place = grows_in_place(capacity, past, past + fresh);
  if (in_place) b.view(0, GrowCache::kBuffer);
  b.report(in_place ? "in place" : "copied");
  const int64_t kept = in_place ? 0 : past;
  return [=, size = b.out(0).dim(axis)](const Call& call) {
    const auto* starts = updates ? call.in<int64_t>(GrowCache::kStarts) : nullptr;
    for (int64_t i = 0; i < sequences; ++i) {
      require(starts[i] >= 0 && starts[i] <= past + fresh - update,
              "cannot write {} entries from the index {} on an axis of size {}", update, starts[i],
              past + fresh);
    }
    *call.out<int64_t>(1) = past + fresh;
    if (size * width == 0) return;
    call.team.for_ranges(
        lines, 1 + kCopyGrain / ((kept + fresh + update + 1) * width), [&](int64_t begin, int64_t end, int) {
          for (int64_t line = begin; line < end; ++line) {
            const auto put = [&](size_t input, int64_t stride, int64_t count, int64_t at) {
              if (count == 0) return;
              std::memcpy(call.out(0) + (line * size + at) * width, call.in(input) + line * stride * width,
                          static_cast<size_t>(count * width));
            };
            put(GrowCache::kBuffer, capacity, kept, 0);
            put(GrowCache::kFresh, fresh, fresh, past);
            if (updates) put(GrowCache::kUpdate, update, update, starts[line / (lines / sequences)]);
          }
        });
  };
}

}  // namespace

KernelTable cache_kernels() { return {{GrowCache::def, bind_grow_cache}}; }

}  // namespace sardonyx::cpu
