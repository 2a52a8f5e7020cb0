#include "npz.h"

#include <zip.h>

#include <array>
#include <memory>
#include <string_view>

#include "base/check.h"

namespace sardonyx::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Zip open_zip(const std::string& path, int flags) {
  int code = 0;
  Zip zip(zip_open(path.c_str(), flags, &code), &zip_discard);
  if (zip != nullptr) return zip;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail(ErrorCode::kInvalidFile, "cannot open '{}': {}", path, reason);
}

void expect(bool succeeded, const Zip& zip, const std::string& path) {
  if (!succeeded) fail(ErrorCode::kInvalidFile, "'{}': {}", path, zip_strerror(zip.get()));
}

/// Reads to the end, and so never trusts the size that the archive states.
std::string read_entry(const Zip& zip, zip_uint64_t index, const std::string& path) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(zip.get(), index, 0),
                                                                &zip_fclose);
  expect(file != nullptr, zip, path);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const zip_int64_t count = zip_fread(file.get(), block.data(), block.size())) {
    if (count < 0) fail(ErrorCode::kInvalidFile, "'{}': {}", path, zip_file_strerror(file.get()));
    bytes.append(block.data(), static_cast<size_t>(count));
  }
  return bytes;
}

}  // namespace

Archive read_npz(const std::string& path) {
  const Zip zip = open_zip(path, ZIP_RDONLY);
  Archive arrays;
  const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(zip.get(), 0));
  for (zip_uint64_t index = 0; index < count; ++index) {
    const char* entry = zip_get_name(zip.get(), index, 0);
    expect(entry != nullptr, zip, path);
    std::string name = entry;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    arrays[name] = read_entry(zip, index, path);
  }
  return arrays;
}

void write_npz(const std::string& path, const Archive& arrays) {
  Zip zip = open_zip(path, ZIP_CREATE | ZIP_TRUNCATE);
  for (const auto& [name, bytes] : arrays) {
    std::unique_ptr<zip_source_t, decltype(&zip_source_free)> source(
        zip_source_buffer(zip.get(), bytes.data(), bytes.size(), 0), &zip_source_free);
    expect(source != nullptr, zip, path);
    const std::string entry = name + std::string(kSuffix);
    const zip_int64_t index = zip_file_add(zip.get(), entry.c_str(), source.get(), ZIP_FL_ENC_GUESS);
    expect(index >= 0, zip, path);
    std::ignore = source.release();  // The archive owns it now.
    expect(zip_set_file_compression(zip.get(), static_cast<zip_uint64_t>(index), ZIP_CM_STORE, 0) == 0, zip,
           path);
  }
  expect(zip_close(zip.get()) == 0, zip, path);
  std::ignore = zip.release();  // Closing has freed it.
}

}  // namespace sardonyx::cli
