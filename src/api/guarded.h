#pragma once

#include <new>
#include <stdexcept>

#include "base/check.h"

namespace sardonyx {

/// Turns the standard library's failures to allocate into Errors.
template <class Fn>
auto guarded(const Fn& fn) {
  try {
    return fn();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::kOutOfMemory, "out of memory");
  } catch (const std::length_error&) {
    fail(ErrorCode::kOutOfMemory, "out of memory: a list is too long");
  }
}

}  // namespace sardonyx
