#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "sardonyx/run_options.h"

namespace sardonyx {

/// Collects the steps of a session's runs, from any thread, until `finish`.
class Profiler {
 public:
  /// Without a prefix for its file's name, it is never active.
  explicit Profiler(const std::optional<std::string>& file_prefix);

  bool is_active() const { return is_active_.load(std::memory_order_relaxed); }
  /// Since 1970, or zero if it was never active.
  int64_t start_ns() const { return start_ns_; }

  void record(std::vector<StepProfile> run);
  /// Writes the trace and returns its path, or nothing if it is not active.
  std::string finish(std::string_view provider);

 private:
  std::atomic<bool> is_active_;
  int64_t start_ns_ = 0;
  std::string path_;
  ForkSafeMutex mutex_;
  std::vector<std::vector<StepProfile>> runs_;
  size_t step_count_ = 0;
};

}  // namespace sardonyx
