#pragma once

// `OrtSession` is a Session.

#include <span>
#include <vector>

#include "options.h"

namespace sardonyx::c {

/// Runs with inputs by name, and gives all of the model's outputs.
std::vector<Value> run_named(const Session& session, const RunOptionsHandle* options,
                             std::span<const char* const> names, std::span<const Value* const> values);

}  // namespace sardonyx::c
