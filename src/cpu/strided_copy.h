#pragma once

// Transpose, Slice, Expand and Pad are all one copy between two strided arrays. Planning it drops axes of
// size 1, merges those that run on in both arrays, and takes a dense innermost run as one wide element. So
// swapping heads, [1, 128, 12, 64] to [1, 12, 128, 64], becomes a 12 by 128 matrix of 256-byte elements. Two
// axes go to a loop of kernels/copy.h, in tiles that fit the L1 cache, and threads share the tiles.

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/thread_pool.h"
#include "cpu/kernels/copy.h"
#include "sardonyx/tensor.h"

namespace sardonyx::cpu {

/// Moving fewer bytes than this is not worth a hand-over to another thread.
inline constexpr int64_t kCopyGrain = int64_t{48} * 1024;
/// The bytes of a tile, whose source and destination fit the L1 cache together.
inline constexpr int64_t kCopyTile = int64_t{12} * 1024;

using CopyAxes = SmallVector<CopyAxis>;

/// In elements, for a row-major array.
Shape dense_strides(const Shape& shape);
/// The axes that copy an array of this shape as it is, to be changed by the caller.
CopyAxes dense_axes(const Shape& shape);

class StridedCopy {
 public:
  /// The strides count elements of `dtype`, and the destination's decrease from axis to axis.
  StridedCopy(DType dtype, std::span<const CopyAxis> axes);

  /// Whether it copies one dense run, so that a view would do.
  bool is_dense() const { return dense_; }
  void operator()(const std::byte* from, std::byte* to, Team& team) const;

 private:
  void copy_tiles(const std::byte* from, std::byte* to, int64_t begin, int64_t end) const;

  CopyBlock block_;
  CopyBlock tile_;
  CopyAxes loops_;  // the outer axes, then the block's rows and columns of tiles
  BlockCopier copier_ = nullptr;
  int64_t tile_count_ = 0;
  int64_t grain_ = 1;
  bool dense_ = false;
};

/// memcpy on all threads. It does nothing if the addresses are the same.
void copy_bytes(const std::byte* from, std::byte* to, size_t bytes, Team& team);

}  // namespace sardonyx::cpu
