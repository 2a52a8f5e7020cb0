#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/check.h"

namespace sardonyx {
namespace {

[[noreturn]] void refuse(const std::string& path, const std::string& reason) {
  fail(ErrorCode::kNoSuchFile, "cannot read '{}': {}", path, reason);
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::File(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) refuse(path_, last_error());
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    refuse(path_, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
  }
  size_ = static_cast<size_t>(status.st_size);
}

File::~File() { close(descriptor_); }

void File::read(size_t offset, size_t bytes, void* destination) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(destination) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) refuse(path_, "it was truncated while it was being read");
    if (count < 0 && errno != EINTR) refuse(path_, last_error());
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
}

std::shared_ptr<const char> File::map() const {
  if (size_ == 0) return nullptr;
  void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) refuse(path_, last_error());
  return {static_cast<const char*>(start), [start, length = size_](const char*) { munmap(start, length); }};
}

void write_file(const std::string& path, std::string_view bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  const bool is_written = file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  const bool is_closed = file != nullptr && std::fclose(file) == 0;
  if (!is_written || !is_closed) fail(ErrorCode::kNoSuchFile, "cannot write '{}': {}", path, last_error());
}

std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  if (resolved == nullptr) refuse(path, last_error());
  return resolved.get();
}

std::string parent_folder(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(slash == std::string_view::npos ? "." : path.substr(0, std::max<size_t>(slash, 1)));
}

}  // namespace sardonyx
