// Col2Im. Each tap of the block is a strided copy of the grid of blocks, added onto the image.

#include <algorithm>

#include "base/scalar.h"
#include "ops/sample.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

struct FoldAxis {
  int64_t size, blocks, taps, stride, dilation, before;
  int64_t image_step, block_step, tap_step;  ///< In elements.
};

template <class T>
void add_line(const T* __restrict columns, int64_t count, int64_t stride, T* __restrict image) {
  if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) image[i] += columns[i];
  } else {
    for (int64_t i = 0; i < count; ++i) image[i * stride] += columns[i];
  }
}

/// On each axis, `counts` blocks from `firsts` on put this tap inside the image, at their place plus
/// `shifts`.
template <class T>
void add_tap(std::span<const FoldAxis> axes, const int64_t* shifts, const int64_t* firsts,
             const int64_t* counts, const T* columns, T* image) {
  const FoldAxis& axis = axes.front();
  columns += *firsts * axis.block_step;
  image += (*firsts * axis.stride + *shifts) * axis.image_step;
  if (axes.size() == 1) return add_line(columns, *counts, axis.stride, image);
  for (int64_t i = 0; i < *counts; ++i) {
    add_tap(axes.subspan(1), shifts + 1, firsts + 1, counts + 1, columns + i * axis.block_step,
            image + i * axis.stride * axis.image_step);
  }
}

template <class T>
void fold_plane(std::span<const FoldAxis> axes, int64_t taps, int64_t blocks, const T* columns, T* image) {
  Shape shifts(axes.size());
  Shape firsts(axes.size());
  Shape counts(axes.size());
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const FoldAxis& axis = axes[i];
      const auto blocks_before = [&](int64_t place) {
        return std::min(ceil_div(std::max<int64_t>(place - shifts[i], 0), axis.stride), axis.blocks);
      };
      shifts[i] = tap / axis.tap_step % axis.taps * axis.dilation - axis.before;
      firsts[i] = blocks_before(0);
      counts[i] = blocks_before(axis.size) - firsts[i];
    }
    if (std::ranges::min(counts) > 0)
      add_tap(axes, shifts.data(), firsts.data(), counts.data(), columns + tap * blocks, image);
  }
}

Step bind_fold_blocks(Binding& b) {
  const auto& [window, block] = b.attrs<FoldBlocks>();
  SmallVector<FoldAxis, 3> axes(block.size());
  int64_t pixels = 1;
  int64_t blocks = 1;
  int64_t taps = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t size = b.out(0).shape[i + 2];
    const WindowAxis slid = slide(window, static_cast<int>(i), size, block[i]);
    axes[i] = {size,
               slid.output.value(),
               block[i],
               window.strides[i],
               window.dilations[i],
               slid.before.value(),
               pixels,
               blocks,
               taps};
    pixels *= size;
    blocks *= axes[i].blocks;
    taps *= block[i];
  }
  Step step;
  visit_dtype<float, double, uint64_t>(b.in(0).dtype, [&]<class T>(std::type_identity<T>) {
    step = [=, planes = b.out(0).size / pixels](const Call& call) {
      call.team.for_ranges(planes, 1 + 8192 / (taps * blocks + 1), [&](int64_t begin, int64_t end, int) {
        for (int64_t plane = begin; plane < end; ++plane) {
          T* image = call.out<T>(0) + plane * pixels;
          std::fill_n(image, pixels, 0);
          fold_plane<T>(axes, taps, blocks, call.in<T>(0) + plane * taps * blocks, image);
        }
      });
    };
  });
  return step;
}

}  // namespace

KernelTable fold_blocks_kernels() { return {{FoldBlocks::def, bind_fold_blocks}}; }

}  // namespace sardonyx::cpu
