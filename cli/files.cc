#include "files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/check.h"

namespace sardonyx::cli {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

void expect(bool succeeded, const std::string& path) {
  if (!succeeded) fail(ErrorCode::kNoSuchFile, "cannot read '{}': {}", path, std::strerror(errno));
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  expect(file != nullptr, path);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
  }
  expect(std::ferror(file.get()) == 0, path);
  return bytes;
}

}  // namespace sardonyx::cli
