#include "runtime/memory_planner.h"

#include <algorithm>
#include <queue>
#include <vector>

#include "base/check.h"
#include "base/integer.h"
#include "base/memory.h"

namespace sardonyx {
namespace {

/// The arena at one step: holes in order of address, below a top above which all is free. Taking the tightest
/// hole, or else the top, keeps the arena small and so in cache.
class FreeList {
 public:
  size_t take(size_t bytes) {
    auto best = holes_.end();
    for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
      if (hole->bytes >= bytes && (best == holes_.end() || hole->bytes < best->bytes)) best = hole;
    }
    if (best == holes_.end()) {
      top_ += bytes;
      check_plannable(top_);
      peak_ = std::max(peak_, top_);
      return top_ - bytes;
    }
    const size_t offset = best->offset;
    *best = {offset + bytes, best->bytes - bytes};
    if (best->bytes == 0) holes_.erase(best);
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    auto next = std::ranges::lower_bound(holes_, offset, {}, &Hole::offset);
    if (next != holes_.begin() && std::prev(next)->offset + std::prev(next)->bytes == offset) {
      offset = std::prev(next)->offset;
      bytes += std::prev(next)->bytes;
      next = holes_.erase(std::prev(next));
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else if (next != holes_.end() && offset + bytes == next->offset) {
      *next = {offset, bytes + next->bytes};
    } else {
      holes_.insert(next, {offset, bytes});
    }
  }

  size_t peak() const { return peak_; }

 private:
  struct Hole {
    size_t offset;
    size_t bytes;
  };

  std::vector<Hole> holes_;
  size_t top_ = 0;
  size_t peak_ = 0;
};

size_t padded(const Block& block) { return round_up(std::max<size_t>(block.bytes, 1), kAlignment); }

}  // namespace

void check_plannable(size_t bytes) {
  if (bytes > size_t{1} << 48) fail(ErrorCode::kOutOfMemory, "out of memory: {} bytes are needed", bytes);
}

size_t place_blocks(std::span<Block* const> blocks) {
  const auto ends_later = [](const Block* a, const Block* b) { return a->last > b->last; };
  std::priority_queue<Block*, std::vector<Block*>, decltype(ends_later)> live(ends_later);
  FreeList arena;
  for (Block* block : blocks) {
    for (; !live.empty() && live.top()->last < block->first; live.pop()) {
      arena.give_back(live.top()->offset, padded(*live.top()));
    }
    block->offset = arena.take(padded(*block));
    live.push(block);
  }
  return arena.peak();
}

}  // namespace sardonyx
