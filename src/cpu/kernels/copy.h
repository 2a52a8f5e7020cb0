#pragma once

// The loops that move elements. They know an element only by its size in bytes, which may be that of a whole
// run of a tensor's elements. Source and destination never overlap.

#include <cstddef>
#include <cstdint>

namespace sardonyx::cpu {

/// `size` steps through the source and the destination. A source stride may be zero or negative.
struct CopyAxis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

/// A matrix of elements to copy, with strides in bytes.
struct CopyBlock {
  int64_t width = 0;
  CopyAxis rows;
  CopyAxis columns;
};

using BlockCopier = void (*)(const CopyBlock& block, const std::byte* from, std::byte* to);

/// The best loop for this block. It also serves any block of the same width and strides and of smaller sizes.
BlockCopier block_copier(const CopyBlock& block);

/// Element i of `to` becomes element positions[i] of `from`.
void gather_elements(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                     std::byte* to);
/// Element positions[i] of `to` becomes element i of `from`, in order.
void scatter_elements(const std::byte* from, const int64_t* positions, int64_t count, int64_t width,
                      std::byte* to);

}  // namespace sardonyx::cpu
