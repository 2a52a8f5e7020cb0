#include "base/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#include "base/integer.h"

namespace sardonyx {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

int cores_of(int64_t quota, int64_t period) {
  if (quota <= 0 || period <= 0) return kUnlimited;
  return static_cast<int>(std::min<int64_t>(ceil_div(quota, period), kUnlimited));
}

/// cgroup v2 keeps "QUOTA PERIOD" or "max PERIOD" in one file; v1 keeps the two in a file each.
int quota_at(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period) return cores_of(quota, period);
  std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us") >> period;
  return cores_of(quota, period);
}

/// A quota on any enclosing group binds too.
int cgroup_quota() {
  int cores = quota_at("");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::") && line.find("cpu,") == std::string::npos &&
        line.find("cpu:") == std::string::npos) {
      continue;
    }
    std::string group = line.substr(std::min(line.find('/'), line.size()));
    for (; group.size() > 1; group.erase(group.rfind('/'))) cores = std::min(cores, quota_at(group));
  }
  return cores;
}

}  // namespace

int usable_cpu_count() {
  cpu_set_t mask;
  const int allowed = sched_getaffinity(0, sizeof(mask), &mask) == 0
                          ? CPU_COUNT(&mask)
                          : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(allowed, cgroup_quota()));
}

}  // namespace sardonyx
