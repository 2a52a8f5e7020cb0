#pragma once

#include <cstddef>
#include <memory>

#include "runtime/backend.h"

namespace sardonyx {

/// The memory that one context's plans work in, on one device. It grows at once, and shrinks when the runs
/// have stayed much smaller for a while, so that one large request is not paid for forever.
class Arena {
 public:
  /// What it held before is lost.
  std::byte* reserve(size_t bytes, Queue& queue) {
    if (bytes > needed_) needed_ = bytes;
    if (bytes > capacity_) grow(bytes, queue);
    return static_cast<std::byte*>(memory_.get());
  }
  void end_run();

 private:
  void grow(size_t bytes, Queue& queue);

  std::shared_ptr<void> memory_;
  size_t capacity_ = 0;
  size_t needed_ = 0;  // by this run
  int small_runs_ = 0;
};

}  // namespace sardonyx
