#pragma once

#include <cstdint>

#include "base/memory.h"

namespace sardonyx::cpu {

/// Starts to bring a short run into this core's cache, for runs that the CPU cannot foresee.
template <class T>
void prefetch(const T* run, int64_t count) {
  for (int64_t i = 0; i < count; i += kAlignment / sizeof(T)) __builtin_prefetch(run + i, 0, 2);
}

}  // namespace sardonyx::cpu
