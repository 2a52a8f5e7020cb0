#include "runtime/arena_marks.h"

#include <cstdint>

namespace sardonyx {

void ArenaMarks::add(const Block& block) {
  before(block.first).begun.push_back(block);
  if (block.last != SIZE_MAX) before(block.last + 1).ended.push_back(block);
}

void ArenaMarks::enter_step(size_t step, const std::byte* arena, size_t arena_bytes) const {
  if (step >= changes_.size()) return;
  if (step == 0) set_usable(arena, arena_bytes, false);
  for (const Block& block : changes_[step].ended) set_usable(arena + block.offset, block.bytes, false);
  for (const Block& block : changes_[step].begun) set_usable(arena + block.offset, block.bytes, true);
}

ArenaMarks::Changes& ArenaMarks::before(size_t step) {
  if (step >= changes_.size()) changes_.resize(step + 1);
  return changes_[step];
}

}  // namespace sardonyx
