#pragma once

// SplitMix64, whose n-th draw is a hash of its key and n, so that threads can start anywhere in a series.

#include <cstdint>

namespace sardonyx::cpu {

inline constexpr uint64_t kDrawStep = 0x9E3779B97F4A7C15;

[[gnu::always_inline]] inline uint64_t scramble(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

inline uint64_t draw(uint64_t key, uint64_t index) { return scramble(key + (index + 1) * kDrawStep); }

/// Numbers in [0, 1), two from each draw from `first_draw` on.
void uniform_floats(uint64_t key, uint64_t first_draw, int64_t count, float* out);

}  // namespace sardonyx::cpu
