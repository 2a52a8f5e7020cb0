#include "api/providers.h"

#include "cpu/backend.h"

namespace sardonyx {

std::vector<std::string> available_providers() { return {std::string(cpu::backend()->name())}; }

std::vector<std::shared_ptr<const Backend>> make_backends(const std::vector<Provider>& providers) {
  // Clients list every provider that might exist, so one that does not is no error.
  for (const Provider& provider : providers) {
    if (provider.name == cpu::backend()->name()) break;
    warn(text("the provider {} is not available, and is left out", provider.name));
  }
  return {cpu::backend()};
}

}  // namespace sardonyx
