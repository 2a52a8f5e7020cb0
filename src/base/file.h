#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace sardonyx {

/// A regular file, open for reading. Failures throw ErrorCode::kNoSuchFile and name the path.
class File {
 public:
  explicit File(std::string path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  size_t size() const { return size_; }
  /// Any number of threads may read at once.
  void read(size_t offset, size_t bytes, void* destination) const;
  /// The whole file, for as long as the result lives. Only the pages that are touched cost memory.
  std::shared_ptr<const char> map() const;

 private:
  std::string path_;
  int descriptor_;
  size_t size_ = 0;
};

/// Creates or overwrites a file.
void write_file(const std::string& path, std::string_view bytes);

/// The absolute path with every link followed. Throws if it leads nowhere.
std::string real_path(const std::string& path);
/// All before the last name in a path, or "." if there is nothing.
std::string parent_folder(std::string_view path);

}  // namespace sardonyx
