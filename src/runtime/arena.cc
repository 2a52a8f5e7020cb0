#include "runtime/arena.h"

namespace sardonyx {

void Arena::grow(size_t bytes, Queue& queue) {
  // Inputs that have grown tend to grow again, as a text does token by token.
  const size_t capacity = capacity_ == 0 ? bytes : bytes + bytes / 4;
  queue.finish();
  memory_ = nullptr;
  capacity_ = 0;
  memory_ = queue.allocate_arena(capacity);
  capacity_ = capacity;
}

void Arena::end_run() {
  constexpr size_t kNotWorthFreeing = size_t{8} << 20;
  constexpr int kPatience = 16;
  small_runs_ = capacity_ > kNotWorthFreeing && needed_ < capacity_ / 4 ? small_runs_ + 1 : 0;
  needed_ = 0;
  if (small_runs_ == kPatience) *this = Arena();
}

}  // namespace sardonyx
