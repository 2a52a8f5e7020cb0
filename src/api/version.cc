#include "cpu/kernels/isa.h"
#include "sardonyx/session.h"

namespace sardonyx {

std::string_view version() { return SARDONYX_VERSION; }
std::string_view cpu_isa() { return cpu::isa_name(); }

}  // namespace sardonyx
