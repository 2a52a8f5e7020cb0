#pragma once

#include <cstddef>
#include <span>

namespace sardonyx {

/// Memory that is needed from step `first` to step `last`, both included.
struct Block {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
};

/// Gives each block an aligned offset, so that no two that are needed at once overlap, and returns the size
/// of the arena. The blocks come in order of `first`.
size_t place_blocks(std::span<Block* const> blocks);

/// Throws ErrorCode::kOutOfMemory for a size that no machine has, so that sums of sizes cannot overflow.
void check_plannable(size_t bytes);

}  // namespace sardonyx
