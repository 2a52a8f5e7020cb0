#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cuda/cache.h"
#include "cuda/codegen/compiler.h"
#include "cuda/driver/memory.h"
#include "cuda/options.h"

namespace sardonyx::cuda {

/// What a kernel writes to the host when it meets bad data, such as an index out of range. It goes on with a
/// harmless value, and the run fails at its next wait. The layout is that of `Fault` in prelude.cuh.
struct FaultReport {
  int64_t number = 0;  ///< Zero if there is none.
  int64_t first = 0;
  int64_t second = 0;
};

/// The messages behind the reports' numbers. Thread-safe.
class Faults {
 public:
  int64_t number(const std::string& origin, const char* message);
  [[noreturn]] void raise(const FaultReport& report) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, const char*>, int64_t> numbers_;
};

/// The winners of tuning, by problem. Thread-safe.
class Choices {
 public:
  explicit Choices(const Cache& cache) : cache_(cache) {}
  std::optional<std::string> find(const std::string& problem);
  void store(const std::string& problem, const std::string& winner);

 private:
  const Cache& cache_;
  std::mutex mutex_;
  std::map<std::string, std::string> winners_;
};

/// What all the kernels and streams of one session share.
struct Engine {
  explicit Engine(Options wanted);
  Device device() const { return {Device::Kind::kCuda, static_cast<int16_t>(gpu.index)}; }

  const Options options;
  const Gpu gpu;
  const std::shared_ptr<DeviceMemory> memory;
  const Cache cache;
  Compiler compiler{gpu, cache};
  Choices choices{cache};
  Faults faults;
};

}  // namespace sardonyx::cuda
