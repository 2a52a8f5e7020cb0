#include "onnx/storage.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"

namespace sardonyx::onnx {
namespace {

// Some exporters write a file for each tensor, more than a process may hold open.
constexpr size_t kMostOpenFiles = 64;

std::shared_ptr<const Constant::Source> share(Constant::Source source) {
  return std::make_shared<const Constant::Source>(std::move(source));
}

Constant::Source reader_of(std::shared_ptr<const File> file) {
  return [file = std::move(file)](size_t offset, size_t bytes, void* to) { file->read(offset, bytes, to); };
}

/// It holds its source weakly, so that no constant keeps a file open or outlives the caller's bytes.
Payload part_of(const std::shared_ptr<const Constant::Source>& whole, size_t start, size_t size) {
  return {size, [source = std::weak_ptr(whole), start](size_t offset, size_t bytes, void* destination) {
            const auto read = source.lock();
            ensure(read != nullptr, "the model's file is read only while it loads");
            (*read)(start + offset, bytes, destination);
          }};
}

bool is_plain_relative(const std::string& location) {
  return !location.empty() && !location.starts_with('/') && location.find('\0') == std::string::npos &&
         ("/" + location + "/").find("/../") == std::string::npos;
}

bool lies_under(const std::string& path, const std::string& folder) {
  return path.starts_with(folder.ends_with('/') ? folder : folder + "/");
}

}  // namespace

Storage::Storage(const std::string& path) : name_(text("'{}'", path)) {
  auto file = std::make_shared<const File>(path);
  mapping_ = file->map();
  bytes_ = {mapping_.get(), file->size()};
  read_ = share(reader_of(std::move(file)));
  // In the Hugging Face cache, the model and its data are both links into one other folder.
  folders_ = {parent_folder(path), parent_folder(real_path(path))};
}

Storage::Storage(std::string_view bytes, std::string folder)
    : name_("the model given as bytes"),
      bytes_(bytes),
      read_(
          share([bytes](size_t offset, size_t count, void* to) { std::memcpy(to, &bytes[offset], count); })) {
  if (!folder.empty()) folders_.push_back(std::move(folder));
}

void Storage::unmap() {
  bytes_ = {};
  mapping_.reset();
}

Payload Storage::payload(std::string_view part) const {
  return part_of(read_, static_cast<size_t>(part.data() - bytes_.data()), part.size());
}

Payload Storage::external(const std::string& location, size_t offset, size_t size) {
  const Opened& file = open(location);
  if (offset > file.size || size > file.size - offset) {
    fail(ErrorCode::kInvalidFile,
         "the external data file '{}' is truncated: it has {} bytes, but {} are needed from offset {}",
         location, file.size, size, offset);
  }
  return part_of(file.read, offset, size);
}

const Storage::Opened& Storage::open(const std::string& location) {
  if (const auto known = external_.find(location); known != external_.end()) return known->second;
  if (!is_plain_relative(location)) {
    fail(ErrorCode::kInvalidModel, "the external data location '{}' must be a relative path without '..'",
         location.c_str());
  }
  if (folders_.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "its external data is in '{}': load the model by its path, or name the folder of its external data",
         location);
  }
  std::string path;
  try {
    path = real_path(folders_.front() + "/" + location);
  } catch (const Error& error) {
    fail(error.code(), "its external data is missing: {}", error.what());
  }
  if (std::ranges::none_of(folders_,
                           [&](const auto& folder) { return lies_under(path, real_path(folder)); })) {
    fail(ErrorCode::kInvalidModel, "the external data '{}' leads to '{}', outside the model's folder",
         location, path);
  }

  const auto file = std::make_shared<const File>(path);
  const auto reopen = [path](size_t offset, size_t bytes, void* to) { File(path).read(offset, bytes, to); };
  Opened opened{file->size(), share(external_.size() < kMostOpenFiles ? reader_of(file) : reopen)};
  return external_[location] = std::move(opened);
}

}  // namespace sardonyx::onnx
