#include "cuda/cache.h"

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/check.h"

namespace sardonyx::cuda {
namespace {

constexpr size_t kDigestLength = 16;

std::string digest(std::string_view bytes) { return text("{:016x}", std::hash<std::string_view>()(bytes)); }

}  // namespace

Cache::Cache(std::string folder, std::string scope) : folder_(std::move(folder)), scope_(std::move(scope)) {
  if (folder_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (!error) folder_ = std::filesystem::absolute(folder_, error);
  if (error)
    fail(ErrorCode::kNoSuchFile, "cannot create the cache folder '{}': {}", folder_, error.message());
}

std::string Cache::path_of(const std::string& key) const {
  return text("{}/{}.sardonyx", folder_, digest(scope_ + key));
}

std::optional<std::string> Cache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream file;
  file << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string_view contents = file.view();
  if (contents.size() < kDigestLength) return std::nullopt;
  const std::string_view entry = contents.substr(kDigestLength);
  const std::string heading = scope_ + key + '\0';
  if (!contents.starts_with(digest(entry)) || !entry.starts_with(heading)) return std::nullopt;
  return std::string(entry.substr(heading.size()));
}

void Cache::store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  const std::string path = path_of(key);
  const std::string draft = text("{}.{:08x}", path, std::random_device()());
  const std::string entry = scope_ + key + '\0' + value;
  std::ofstream file(draft, std::ios::binary);
  file << digest(entry) << entry;
  file.close();
  if (file.fail() || std::rename(draft.c_str(), path.c_str()) != 0) {
    std::remove(draft.c_str());
    warn(text("cannot write the cache file '{}'", path));
  }
}

}  // namespace sardonyx::cuda
