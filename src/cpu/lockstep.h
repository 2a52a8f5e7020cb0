#pragma once

#include <cstddef>
#include <cstdint>

#include "base/thread_pool.h"

namespace sardonyx::cpu {

size_t lockstep_bytes(int64_t parts);

/// Calls `work(part, tick)` for all parts of one tick before any of the next, for ticks of a microsecond or
/// so. Each worker keeps its part and only watches the others' progress, which takes a third of the
/// cache-line transfers of a `for_each` for each tick. A part whose worker is late is taken over, so nobody
/// waits for a worker that has not begun. `work` must not throw. `scratch` is aligned and has
/// `lockstep_bytes`.
void in_lockstep(Team& team, int64_t parts, int64_t ticks, std::byte* scratch,
                 FunctionRef<void(int64_t part, int64_t tick)> work);

}  // namespace sardonyx::cpu
