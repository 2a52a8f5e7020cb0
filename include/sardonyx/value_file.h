#pragma once

#include <string>

#include "sardonyx/signature.h"
#include "sardonyx/value.h"

namespace sardonyx {

struct NamedValue {
  std::string name;  ///< Empty if the file gives none.
  Value value;
};

/// Reads a .pb file, as in ONNX's test data. Such a file does not say whether it holds a tensor, a sequence,
/// a map or an optional, so the model's input or output that it is meant for decides.
NamedValue read_onnx_value(const std::string& path, const ValueInfo& declared = {});

}  // namespace sardonyx
