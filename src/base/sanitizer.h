#pragma once

// AddressSanitizer knows only the bounds of what malloc gave. Code that carves one block into many tells it
// the rest through this header, which does nothing in other builds.

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define SARDONYX_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SARDONYX_ADDRESS_SANITIZER
#endif
#endif

#ifdef SARDONYX_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace sardonyx {

#ifdef SARDONYX_ADDRESS_SANITIZER
inline constexpr bool kChecksAddresses = true;

/// Touching memory that is not usable is reported.
inline void set_usable(const void* start, size_t bytes, bool usable) {
  (usable ? __asan_unpoison_memory_region : __asan_poison_memory_region)(start, bytes);
}
#else
inline constexpr bool kChecksAddresses = false;

inline void set_usable(const void* /*start*/, size_t /*bytes*/, bool /*usable*/) {}
#endif

}  // namespace sardonyx
