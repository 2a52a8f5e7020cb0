#include "base/check.h"

#include <cstdio>

namespace sardonyx {

void warn(const std::string& message) { fmt::print(stderr, "sardonyx: warning: {}\n", message); }

}  // namespace sardonyx
