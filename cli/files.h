#pragma once

#include <string>

namespace sardonyx::cli {

/// Reads to the end, so pipes and files of no stated size work too.
std::string read_file(const std::string& path);

}  // namespace sardonyx::cli
