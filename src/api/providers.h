#pragma once

#include <memory>
#include <vector>

#include "runtime/backend.h"
#include "sardonyx/session.h"

namespace sardonyx {

/// The back ends for a Target: those asked for, in order, with the CPU's last.
std::vector<std::shared_ptr<const Backend>> make_backends(const std::vector<Provider>& providers);

/// The back ends, threads and optimization that the options ask for.
Target make_target(const SessionOptions& options);

}  // namespace sardonyx
