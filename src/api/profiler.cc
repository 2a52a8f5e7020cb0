#include "api/profiler.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/file.h"
#include "sardonyx/session.h"

namespace sardonyx {
namespace {

/// A session that is profiled and then forgotten must not take all the memory.
constexpr size_t kMostSteps = 1'000'000;

/// One line of a trace. The names and categories are ONNX Runtime's, which its users' scripts look for.
std::string event(const char* category, const std::string& name, int64_t start_ns, int64_t duration_ns,
                  const nlohmann::json& details) {
  const nlohmann::json fields = {{"cat", category},
                                 {"name", name},
                                 {"ph", "X"},
                                 {"pid", 0},
                                 {"tid", 0},
                                 {"ts", static_cast<double>(start_ns) / 1e3},
                                 {"dur", static_cast<double>(duration_ns) / 1e3},
                                 {"args", details}};
  // A model's names need not be valid UTF-8.
  return fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string chrome_trace(std::span<const std::vector<StepProfile>> runs, std::string_view provider) {
  std::string lines;
  const auto add = [&](const std::string& line) { (lines += lines.empty() ? "" : ",\n") += line; };
  std::optional<int64_t> origin;
  for (const std::vector<StepProfile>& steps : runs) {
    if (steps.empty()) continue;
    const int64_t start = std::ranges::min(steps, {}, &StepProfile::start_ns).start_ns;
    origin = origin.value_or(start);
    int64_t end = start;
    for (const StepProfile& step : steps) {
      end = std::max(end, step.start_ns + step.duration_ns);
      add(event("Node", step.node + "_kernel_time", step.start_ns - *origin, step.duration_ns,
                {{"op_name", step.op},
                 {"provider", provider},
                 {"algorithm", step.algorithm},
                 {"shapes", step.shapes},
                 {"flops", step.flops}}));
    }
    add(event("Session", "model_run", start - *origin, end - start, nlohmann::json::object()));
  }
  return "[\n" + lines + "\n]\n";
}

Profiler::Profiler(const std::optional<std::string>& file_prefix) : is_active_(file_prefix.has_value()) {
  if (!file_prefix) return;
  start_ns_ = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  path_ = text("{}_{}.json", *file_prefix, start_ns_);
}

void Profiler::record(std::vector<StepProfile> run) {
  const std::lock_guard lock(mutex_);
  if (!is_active() || run.empty() || step_count_ >= kMostSteps) return;
  step_count_ += run.size();
  runs_.push_back(std::move(run));
  if (step_count_ >= kMostSteps)
    warn(text("the profile is full at {} steps; later runs are left out", step_count_));
}

std::string Profiler::finish(std::string_view provider) {
  const std::lock_guard lock(mutex_);
  if (!is_active()) return "";
  write_file(path_, chrome_trace(runs_, provider));
  is_active_ = false;
  runs_ = {};
  return path_;
}

}  // namespace sardonyx
