#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace sardonyx {

/// One executed step of a run.
struct StepProfile {
  std::string node;       ///< The user's node that it came from.
  std::string op;         ///< The engine's operator.
  std::string algorithm;  ///< The kernel that was chosen, where there is a choice.
  std::string shapes;
  int64_t start_ns = 0;  ///< On std::chrono::steady_clock.
  int64_t duration_ns = 0;
  double flops = 0;  ///< Counted the direct way; zero where it is not counted.
};

struct RunOptions {
  /// Once this is set, from any thread, the run ends with ErrorCode::kCancelled before its next step.
  const std::atomic<bool>* cancel = nullptr;
  /// Each step of the run is appended here.
  std::vector<StepProfile>* profile = nullptr;
};

}  // namespace sardonyx
