#include "cpu/kernels/isa.h"

#include <hwy/targets.h>
#include <strings.h>

#include <array>
#include <cstdlib>

#include "base/check.h"

namespace sardonyx::cpu {
namespace {

struct Isa {
  const char* name;
  int64_t targets;
};

// Best first. Highway gives better targets lower bits.
constexpr std::array<Isa, 5> kIsas = {{
    {"AVX512", HWY_AVX3},
    {"AVX2", HWY_AVX2},
    {"SSE4", HWY_SSE4},
    {"NEON", HWY_NEON},
    {"scalar", HWY_EMU128 | HWY_SCALAR},
}};

const Isa& capped_by_environment() {
  const char* cap = std::getenv("SARDONYX_MAX_ISA");
  // The AVX-512 kernels have not passed the tests on such a CPU yet, so they run only when asked for.
  if (cap == nullptr || *cap == 0) cap = "avx2";
  for (const Isa& isa : kIsas) {
    if (strcasecmp(cap, isa.name) == 0) return isa;
  }
  fail(ErrorCode::kInvalidArgument,
       "SARDONYX_MAX_ISA is '{}', but must be scalar, sse4, avx2, avx512 or neon", cap);
}

const Isa& selected() {
  static const Isa* const isa = [] {
    const int64_t available = hwy::SupportedTargets() & HWY_TARGETS;
    const Isa* best = &capped_by_environment();
    while (best != &kIsas.back() && (best->targets & available) == 0) ++best;
    hwy::GetChosenTarget().Update(best->targets);
    return best;
  }();
  return *isa;
}

}  // namespace

void select_isa() { selected(); }
std::string_view isa_name() { return selected().name; }

}  // namespace sardonyx::cpu
