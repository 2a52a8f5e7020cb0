#pragma once

// `OrtValue` is a Value. Clients fill string tensors in place, so each element of one has a string of its
// own.

#include <string_view>

#include "sardonyx/value.h"

namespace sardonyx::c {

/// An engine's output, in the form that a client may hold.
Value for_client(Value value);
/// Copies an output into the tensor that the client has set aside for it.
void copy_output(const Value& output, const Value& target, std::string_view name);

}  // namespace sardonyx::c
