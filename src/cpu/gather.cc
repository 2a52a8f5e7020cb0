// Reading at indices.

#include <algorithm>

#include "cpu/indices.h"
#include "cpu/strided_copy.h"
#include "ops/indexing.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// Takes `count` of the `size` elements in each of `outer` rows, by indices that the rows share or each has.
Step gather_in_rows(DType dtype, int64_t outer, int64_t size, int64_t width, int64_t count,
                    bool own_indices) {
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
        if (own_indices || blocks > 1 || task == begin) {
          Indices{dtype, call.in(1)}.resolve((own_indices ? row * count : 0) + first, length, size,
                                             positions);
        }
        gather_elements(call.in(0) + row * size * width, positions, length, width,
                        call.out(0) + (row * count + first) * width);
      }
    });
  };
}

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

  return gather_in_rows(dtype, outer, size, width, count, false);
}

Step gather_slices(const Binding& b, Addressing addressing) {
  const int64_t width = addressing.slice() * static_cast<int64_t>(element_size(b.in(0).dtype));
  return [width, addressing = std::move(addressing)](const Call& call) {
    call.team.for_ranges(addressing.slots(), kCopyGrain / (width + 16), [&](int64_t begin, int64_t end, int) {
      int64_t positions[kIndexBlock];
      for (int64_t first = begin; first < end; first += kIndexBlock) {
        const int64_t count = std::min(kIndexBlock, end - first);
        addressing.resolve(call.in(1), first, count, positions);
        gather_elements(call.in(0), positions, count, width, call.out(0) + first * width);
      }
    });
  };
}

Step bind_gather_elements(Binding& b) {
  const Operand& x = b.in(0);
  const Operand& indices = b.in(1);
  const int axis = b.attrs<GatherElements>().axis;
  const int64_t outer = x.size_between(0, axis);
  if (axis == x.rank() - 1 && indices.size_between(0, axis) == outer && indices.dim(axis) >= 32) {
    const auto width = static_cast<int64_t>(element_size(x.dtype));
    return gather_in_rows(indices.dtype, outer, x.dim(axis), width, indices.dim(axis), true);
  }
  return gather_slices(b, Addressing::elements(x, indices, axis));
}

Step bind_gather_nd(Binding& b) {
  return gather_slices(b, Addressing::tuples(b.in(0), b.in(1), b.attrs<GatherND>().batch_axes));
}

}  // namespace

KernelTable gather_kernels() {
  return {{Gather::def, bind_gather},
          {GatherElements::def, bind_gather_elements},
          {GatherND::def, bind_gather_nd}};
}

}  // namespace sardonyx::cpu
