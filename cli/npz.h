#pragma once

// NumPy's .npz format: a zip archive of .npy files.

#include <map>
#include <string>

namespace sardonyx::cli {

/// The bytes of each array's .npy file, by the array's name.
using Archive = std::map<std::string, std::string>;

Archive read_npz(const std::string& path);
void write_npz(const std::string& path, const Archive& arrays);

}  // namespace sardonyx::cli
