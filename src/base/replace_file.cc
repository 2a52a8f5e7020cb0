#include "base/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/check.h"
#include "base/file.h"

namespace sardonyx {
namespace {

bool write_all(int descriptor, std::span<const std::string_view> pieces) {
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t written = write(descriptor, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) rest.remove_prefix(static_cast<size_t>(written));
    }
  }
  return fsync(descriptor) == 0;
}

[[noreturn]] void refuse(const std::string& path, int error) {
  fail(ErrorCode::kNoSuchFile, "cannot write '{}': {}", path, std::generic_category().message(error));
}

}  // namespace

void replace_file(const std::string& path, std::span<const std::string_view> pieces) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    fail(ErrorCode::kNoSuchFile, "cannot write '{}': it is not a regular file", path);
  const std::string draft = text("{}.{}.partial", path, gettid());
  unlink(draft.c_str());
  const int descriptor =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666);
  if (descriptor < 0) refuse(path, errno);
  int error = write_all(descriptor, pieces) ? 0 : errno;
  if (close(descriptor) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) {
    unlink(draft.c_str());
    refuse(path, error);
  }
  // The new name outlasts a power cut only once its folder is on the disk too.
  const int folder = open(parent_folder(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace sardonyx
