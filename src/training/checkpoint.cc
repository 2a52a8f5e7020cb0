#include "training/checkpoint.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/replace_file.h"

namespace sardonyx::training {
namespace {

using nlohmann::json;

constexpr const char* kFormat = "sardonyx-checkpoint";
constexpr const char* kFormatVersion = "1";
constexpr const char* kMetadata = "__metadata__";
constexpr uint64_t kLargestHeader = 100'000'000;  // as safetensors has it

struct Spelling {
  DType dtype;
  std::string_view name;
};
constexpr std::array<Spelling, 3> kDTypes = {
    {{DType::kFloat32, "F32"}, {DType::kFloat64, "F64"}, {DType::kInt64, "I64"}}};

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.byte_size()};
}

std::string checksum_of(const Checkpoint& checkpoint) {
  uint32_t sum = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) sum = checksum(bytes_of(tensor), checksum(name, sum));
  for (const auto& [key, value] : checkpoint.metadata) sum = checksum(value, checksum(key, sum));
  return text("{:08x}", sum);
}

json read_header(const File& file, uint64_t& end) {
  uint64_t length = 0;
  require(file.size() >= sizeof(length), "it is too short");
  file.read(0, sizeof(length), &length);
  require(length <= std::min<uint64_t>(kLargestHeader, file.size() - sizeof(length)),
          "it has no safetensors header");
  std::string header(length, '\0');
  file.read(sizeof(length), length, header.data());
  end = sizeof(length) + length;
  return json::parse(header, [](int depth, json::parse_event_t, json&) {
    require(depth <= 3, "its header nests too deeply");
    return true;
  });
}

/// `unread` bounds the memory that a header can ask for.
Tensor read_tensor(const File& file, uint64_t data_start, const json& entry, uint64_t& unread) {
  const auto spelling = std::ranges::find(kDTypes, entry.at("dtype").get<std::string>(), &Spelling::name);
  require(spelling != kDTypes.end(), "a tensor has an unknown dtype");
  const Shape shape(entry.at("shape").get<std::vector<int64_t>>());
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  require(begin <= end && end <= file.size() - data_start && end - begin <= unread, "it is cut short");
  require(end - begin == Tensor(spelling->dtype, shape, nullptr).byte_size(),
          "a tensor's bytes do not fill its shape");
  unread -= end - begin;
  Tensor tensor(spelling->dtype, shape);
  file.read(data_start + begin, tensor.byte_size(), tensor.data());
  return tensor;
}

Checkpoint parse(const File& file) {
  uint64_t data_start = 0;
  const json header = read_header(file, data_start);
  Checkpoint checkpoint{.metadata = header.value(kMetadata, std::map<std::string, std::string>())};
  const auto take = [&](const char* key) {
    const auto entry = checkpoint.metadata.extract(key);
    return entry ? entry.mapped() : "";
  };
  require(take("format") == kFormat, "it was not written by Trainer's save");
  const std::string version = take("format_version");
  require(version == kFormatVersion, "its format is version '{}', and this release reads {}", version,
          kFormatVersion);
  const std::string expected = take("crc32");
  uint64_t unread = file.size() - data_start;
  for (const auto& [name, entry] : header.items()) {
    if (name != kMetadata) checkpoint.tensors[name] = read_tensor(file, data_start, entry, unread);
  }
  require(checksum_of(checkpoint) == expected, "its checksum is wrong, so it is damaged");
  return checkpoint;
}

}  // namespace

uint32_t checksum(std::string_view bytes, uint32_t before) {
  if (bytes.empty()) return before;
  return static_cast<uint32_t>(crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  json header = {{kMetadata, checkpoint.metadata}};
  header[kMetadata].update(
      {{"format", kFormat}, {"format_version", kFormatVersion}, {"crc32", checksum_of(checkpoint)}});
  std::vector<std::string_view> pieces(2);
  size_t offset = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    header[name] = {{"dtype", std::ranges::find(kDTypes, tensor.dtype(), &Spelling::dtype)->name},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, offset + tensor.byte_size()}}};
    offset += pieces.emplace_back(bytes_of(tensor)).size();
  }
  std::string listing;
  try {
    listing = header.dump();
  } catch (const json::exception&) {
    fail(ErrorCode::kInvalidModel, "cannot write '{}': the name of a weight is not UTF-8", path);
  }
  listing.resize(round_up(listing.size(), sizeof(uint64_t)), ' ');
  const uint64_t length = listing.size();
  pieces[0] = {reinterpret_cast<const char*>(&length), sizeof(length)};
  pieces[1] = listing;
  replace_file(path, pieces);
}

Checkpoint read_checkpoint(const std::string& path) {
  const File file(path);
  try {
    return parse(file);
  } catch (const json::exception&) {
    fail(ErrorCode::kInvalidFile, "cannot load the checkpoint '{}': its header is damaged", path);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    fail(ErrorCode::kInvalidFile, "cannot load the checkpoint '{}': {}", path, error.what());
  }
}

}  // namespace sardonyx::training
