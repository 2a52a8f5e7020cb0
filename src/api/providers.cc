#include "api/providers.h"

#include <algorithm>

#include "cpu/backend.h"

namespace sardonyx {
namespace {

std::shared_ptr<const Backend> cpu_backend(const Provider& provider) {
  const auto precision = provider.options.find("precision");
  if (precision == provider.options.end() || precision->second == "exact") return cpu::backend();
  require(precision->second == "fast", "the option precision must be 'exact' or 'fast', not '{}'",
          precision->second);
  return cpu::fast_backend();
}

}  // namespace

std::vector<std::string> available_providers() { return {std::string(cpu::backend()->name())}; }

std::vector<std::shared_ptr<const Backend>> make_backends(const std::vector<Provider>& providers) {
  // Clients list every provider that might exist, so it is enough that one does.
  const auto usable = std::ranges::find(providers, cpu::backend()->name(), &Provider::name);
  std::string missing;
  for (const Provider& provider : std::span(providers.begin(), usable)) {
    missing += (missing.empty() ? "" : ", ") + provider.name;
  }
  if (!missing.empty()) {
    const std::string problem = text("these providers are not available: {}", missing);
    require(usable != providers.end(), "{}; {} is", problem, cpu::backend()->name());
    warn(text("{}; using {}", problem, usable->name));
  }
  return {usable != providers.end() ? cpu_backend(*usable) : cpu::backend()};
}

Target make_target(const SessionOptions& options) {
  require(options.threads >= 0, "the number of threads cannot be {}", options.threads);
  return {.backends = make_backends(options.providers),
          .threads = options.threads == 0 ? max_threads() : std::min(options.threads, max_threads()),
          .optimize = options.optimize};
}

}  // namespace sardonyx
