#pragma once

#include <optional>
#include <string>

namespace sardonyx::cuda {

/// Compiled kernels and tuning choices on disk, a file for each. A file holds its whole key and a checksum,
/// so one that is damaged, or was made for another graph, GPU or version, is a miss and is then written anew.
/// Threads and processes may share a folder.
class Cache {
 public:
  /// `scope` names the GPU and the versions, and is part of every key. With no folder nothing is kept.
  Cache(std::string folder, std::string scope);

  std::optional<std::string> find(const std::string& key) const;
  /// Only warns if the file cannot be written.
  void store(const std::string& key, const std::string& value) const;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;
  std::string scope_;
};

}  // namespace sardonyx::cuda
