#include "cpu/kernels/random.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/random.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {

/// Its loops have a fixed count, which the compiler vectorises for the target.
void fill_uniform(uint64_t key, uint64_t first_draw, int64_t count, float* out) {
  constexpr int64_t kFloats = 32;
  std::array<uint64_t, kFloats / 2> states;
  for (size_t i = 0; i < states.size(); ++i) states[i] = key + (first_draw + i + 1) * kDrawStep;
  for (; count > 0; count -= kFloats, out += kFloats) {
    std::array<uint64_t, kFloats / 2> draws;
    for (size_t i = 0; i < draws.size(); ++i) {
      draws[i] = scramble(states[i]);
      states[i] += kDrawStep * states.size();
    }
    std::array<uint32_t, kFloats> halves;
    std::memcpy(&halves, &draws, sizeof(halves));
    std::array<float, kFloats> floats;
    for (size_t i = 0; i < floats.size(); ++i)
      floats[i] = static_cast<float>(static_cast<int32_t>(halves[i] >> 8)) * 0x1p-24F;
    if (count < kFloats) return static_cast<void>(std::copy_n(floats.begin(), count, out));
    std::memcpy(out, &floats, sizeof(floats));
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(fill_uniform);
void uniform_floats(uint64_t key, uint64_t first_draw, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(fill_uniform)(key, first_draw, count, out);
}

}  // namespace sardonyx::cpu
#endif
