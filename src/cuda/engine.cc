#include "cuda/engine.h"

#include <algorithm>

#include "base/check.h"

namespace sardonyx::cuda {
namespace {

/// All that a cached kernel or choice depends on, beside its own key. A choice only names a candidate, and
/// any candidate is right, so the versions of cuBLASLt and cuDNN are not worth loading them for.
std::string cache_scope(const Gpu& gpu) {
  std::string files;
  for (const KernelFile& file : kernel_files()) files += file.contents;
  return text("sardonyx {} kernels {:x} {} {} sm_{} x{}\n", version(), std::hash<std::string>()(files),
              toolchain_versions(), gpu.name, gpu.capability, gpu.multiprocessors);
}

}  // namespace

int64_t Faults::number(const std::string& origin, const char* message) {
  const std::scoped_lock lock(mutex_);
  return numbers_.try_emplace({origin, message}, std::ssize(numbers_) + 1).first->second;
}

void Faults::raise(const FaultReport& report) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::find(numbers_, report.number, [](const auto& pair) { return pair.second; });
  ensure(entry != numbers_.end(), "a fault has a message");
  const auto& [origin, message] = entry->first;
  fail(ErrorCode::kInvalidArgument, "{}: {}", origin,
       fmt::vformat(message, fmt::make_format_args(report.first, report.second)));
}

std::optional<std::string> Choices::find(const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = winners_.find(problem); known != winners_.end()) return known->second;
  std::optional<std::string> winner = cache_.find(problem);
  if (winner) winners_[problem] = *winner;
  return winner;
}

void Choices::store(const std::string& problem, const std::string& winner) {
  const std::scoped_lock lock(mutex_);
  winners_[problem] = winner;
  cache_.store(problem, winner);
}

Engine::Engine(Options wanted)
    : options(std::move(wanted)),
      gpu(options.device_id),
      memory(std::make_shared<DeviceMemory>(gpu, options.memory_limit)),
      cache(options.cache_folder, cache_scope(gpu)) {}

}  // namespace sardonyx::cuda
