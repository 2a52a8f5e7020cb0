#pragma once

#include <map>
#include <string>

#include "onnx/storage.h"

namespace sardonyx::onnx {

/// kInference also makes to the main graph the changes of `set_inference_mode`, and those of
/// `untie_initializers` for the names that have a replacement.
enum class Mode : uint8_t { kAsItIs, kInference };

/// The stored model, which must still be mapped, as one file's bytes: its external data is moved inside, and
/// the main graph's initializers that are named in `replacements` get those values. All else is copied
/// untouched. Throws ErrorCode::kNotImplemented if that is over protobuf's limit of 2 GiB.
std::string rewrite_model(Storage& storage, const std::map<std::string, Tensor>& replacements = {},
                          Mode mode = Mode::kAsItIs);

}  // namespace sardonyx::onnx
