#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sardonyx/session.h"

namespace sardonyx::cuda {

struct Options {
  int device_id = 0;
  size_t memory_limit = SIZE_MAX;
  size_t workspace_limit = size_t{32} << 20;  ///< For cuBLASLt and cuDNN.
  void* user_stream = nullptr;
  bool tf32 = false;
  bool fast = false;  ///< Store activations and weights as float16.
  bool replay = true;
  /// Has each tuned step take the candidate of this number, counted round, instead of timing them.
  std::optional<size_t> candidate;
  std::string cache_folder;  ///< Empty for no cache.
};

/// Reads the options of ONNX Runtime's CUDA and TensorRT providers. Throws on an unknown name or a bad value.
Options parse_options(const Provider& provider);

}  // namespace sardonyx::cuda
