// Reading at indices.

#include <algorithm>

#include "cpu/families.h"
#include "cpu/indices.h"
#include "cpu/strided_copy.h"
#include "ops/movement.h"

namespace sardonyx::cpu {
namespace {

Step bind_gather(Binding& b) {
  const Operand& x = b.in(0);
  const int axis = b.attrs<Gather>().axis;
  const DType dtype = b.in(1).dtype;
  const int64_t outer = x.size_between(0, axis);
  const int64_t size = x.dim(axis);
  const int64_t inner = x.size_between(axis + 1, x.rank());
  const int64_t width = inner * static_cast<int64_t>(element_size(x.dtype));
  const int64_t count = b.in(1).size;

  if (count == 1) {
    StridedCopy copy(x.dtype, CopyAxes{{outer, size * inner, inner}, {inner, 1, 1}});
    if (const Tensor* index = b.in(1).value; index != nullptr && copy.is_dense()) {
      const Indices indices{dtype, static_cast<const std::byte*>(index->data())};
      b.view(0, 0, static_cast<size_t>(indices.position(0, size) * width));
      return {};
    }
    return [=](const Call& call) {
      copy(call.in(0) + Indices{dtype, call.in(1)}.position(0, size) * width, call.out(0), call.team);
    };
  }

  // A task is one block of indices in one outer row, and a block that comes again is not resolved again.
  const int64_t cost = width + 16;
  const int64_t block = std::min({count, kIndexBlock, ceil_div(kCopyTile, cost)});
  const int64_t blocks = ceil_div(count, block);
  return [=](const Call& call) {
    call.team.for_ranges(outer * blocks, kCopyGrain / (block * cost), [&](int64_t begin, int64_t end, int) {
      int64_t positions[kIndexBlock];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = blocks == 1 ? task : task / blocks;
        const int64_t first = (task - row * blocks) * block;
        const int64_t length = std::min(block, count - first);
        if (blocks > 1 || task == begin) Indices{dtype, call.in(1)}.resolve(first, length, size, positions);
        gather_elements(call.in(0) + row * size * width, positions, length, width,
                        call.out(0) + (row * count + first) * width);
      }
    });
  };
}

}  // namespace

KernelTable gather_kernels() { return {{Gather::def, bind_gather}}; }

}  // namespace sardonyx::cpu
