#pragma once

// One pool of workers serves the whole process. A run borrows idle ones as a Team and keeps them from step
// to step, so that handing out work costs a few cache-line transfers and no system call.

#include <cstdint>

#include "base/function_ref.h"

namespace sardonyx {

/// The most threads that a team can have: the usable cores.
int max_threads();

namespace detail {
class Crew;
}

/// The threads of one run: the caller, who is worker 0, and the pool's workers that are idle when it first
/// has work to share. It never waits for a worker that is busy elsewhere or that the system has put aside,
/// other than to finish a task already begun. Only its creator may use it, and not from inside a task.
class Team {
 public:
  /// `size` is at most `max_threads()`.
  explicit Team(int size) : size_(size) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Worker numbers stay below this. Fewer may turn up, so tasks must not wait for each other.
  int size() const { return size_; }

  /// Calls `task(index, worker)` for each index below `count`. Each worker starts on its own consecutive
  /// share, the same one every time, so that its rows stay in its cache; then it takes from the ends of the
  /// others' shares. The first exception is rethrown here.
  void for_each(int64_t count, FunctionRef<void(int64_t index, int worker)> task) {
    if (size_ > 1 && count > 1) {
      share(count, task);
    } else {
      for (int64_t index = 0; index < count; ++index) task(index, 0);
    }
  }

  /// Calls `task(begin, end, worker)` on ranges that cover [0, count). They start at multiples of `grain`,
  /// the least amount that is worth a hand-over (about two microseconds of work); one grain stays on the
  /// caller. Where they are cut depends on the team's size, so results must not.
  void for_ranges(int64_t count, int64_t grain,
                  FunctionRef<void(int64_t begin, int64_t end, int worker)> task);

 private:
  void share(int64_t count, FunctionRef<void(int64_t, int)> task);

  int size_;
  detail::Crew* crew_ = nullptr;
};

}  // namespace sardonyx
