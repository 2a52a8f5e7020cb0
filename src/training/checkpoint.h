#pragma once

// A checkpoint is a safetensors file. Its metadata has "format": "sardonyx-checkpoint", a "format_version",
// and a CRC-32 of the tensors and the other metadata.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "sardonyx/tensor.h"

namespace sardonyx::training {

struct Checkpoint {
  std::map<std::string, Tensor> tensors;  ///< Of float32, double or int64.
  std::map<std::string, std::string> metadata;
};

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint);
/// Throws ErrorCode::kInvalidFile if it is damaged, no checkpoint, or of a later format.
Checkpoint read_checkpoint(const std::string& path);

/// CRC-32, going on from that of the bytes before.
uint32_t checksum(std::string_view bytes, uint32_t before);

}  // namespace sardonyx::training
