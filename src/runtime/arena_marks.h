#pragma once

#include <cstddef>
#include <vector>

#include "base/memory.h"
#include "base/sanitizer.h"
#include "runtime/memory_planner.h"

namespace sardonyx {

/// Tells AddressSanitizer which parts of an arena each step of a plan may touch, so that it sees an overrun
/// from one tensor to the next, and a read of one that is no longer needed.
class ArenaMarks {
 public:
  /// To be left free after each block.
  static constexpr size_t kGap = kChecksAddresses ? kAlignment : 0;

  void add(const Block& block);
  /// Called for each step in order, and then once more for what is read after the last.
  void enter_step(size_t step, const std::byte* arena, size_t arena_bytes) const;

 private:
  struct Changes {
    std::vector<Block> ended;
    std::vector<Block> begun;
  };

  Changes& before(size_t step);

  std::vector<Changes> changes_;
};

}  // namespace sardonyx
