#pragma once

// NumPy's .npy format: a magic string, a Python dict as text, then the elements.

#include <string>
#include <string_view>

#include "sardonyx/tensor.h"

namespace sardonyx::cli {

/// Reads either byte order and either memory order. The format has no names for ml_dtypes' types, and NumPy
/// saves them as raw bytes: such elements are taken to be `declared`, if that has their width.
Tensor parse_npy(std::string_view bytes, DType declared);
/// Strings become NumPy's fixed-width unicode, and ml_dtypes' types raw bytes.
std::string serialize_npy(const Tensor& tensor);

}  // namespace sardonyx::cli
