#pragma once

#include <string>
#include <string_view>

namespace sardonyx::cli {

/// Both throw an error that names the file and the system's reason. Pipes work too.
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view bytes);

}  // namespace sardonyx::cli
