#pragma once

namespace sardonyx {

/// The cores that this process may use: its affinity mask, held to its cgroup's CPU quota. At least one.
int usable_cpu_count();

}  // namespace sardonyx
