#include "cpu/lockstep.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <utility>

#include "base/memory.h"

namespace sardonyx::cpu {
namespace {

/// Counts of ticks. Others watch `done`, so `begun` lies apart and stays in its own worker's cache. CPUs
/// fetch lines in pairs, hence the gaps.
struct Progress {
  alignas(kAlignment) std::atomic<int64_t> begun{0};
  alignas(kAlignment) std::byte gap_before[kAlignment];
  alignas(kAlignment) std::atomic<int64_t> done{0};
  alignas(kAlignment) std::byte gap_after[kAlignment];
};

// How often a worker looks before it suspects that a part has no worker: some microseconds.
constexpr int kPatience = 8192;

}  // namespace

size_t lockstep_bytes(int64_t parts) { return static_cast<size_t>(parts) * sizeof(Progress); }

void in_lockstep(Team& team, int64_t parts, int64_t ticks, std::byte* scratch,
                 FunctionRef<void(int64_t, int64_t)> work) {
  auto* progress = reinterpret_cast<Progress*>(scratch);
  std::uninitialized_default_construct_n(progress, parts);
  const auto is_done = [&](int64_t part, int64_t tick) {
    return progress[part].done.load(std::memory_order_acquire) > tick;
  };
  const auto try_to_run = [&](int64_t part, int64_t tick) {
    int64_t expected = tick;
    if (!progress[part].begun.compare_exchange_strong(expected, tick + 1, std::memory_order_relaxed))
      return false;
    work(part, tick);
    progress[part].done.store(tick + 1, std::memory_order_release);
    return true;
  };

  team.for_each(parts, [&](int64_t own, int /*worker*/) {
    bool stands_in = false;  // for another worker during the last tick, and so probably during this one
    // A late worker joins at a tick that is known to have begun.
    for (int64_t tick = std::max<int64_t>(progress[own].done.load(std::memory_order_acquire) - 1, 0);
         tick < ticks; ++tick) {
      const bool impatient = std::exchange(stands_in, false);
      for (int64_t i = 0; i < parts; ++i) {
        const int64_t part = own + i < parts ? own + i : own + i - parts;
        if (i == 0 && try_to_run(own, tick)) continue;
        if (impatient && try_to_run(part, tick)) stands_in = true;
        for (int looks = 1; !is_done(part, tick); ++looks) {
          if (looks < kPatience) continue;
          looks = 0;
          if (try_to_run(part, tick)) {
            stands_in = true;
          } else {
            std::this_thread::yield();  // its worker may be queued on this very core
          }
        }
      }
    }
  });
}

}  // namespace sardonyx::cpu
