#pragma once

// NumPy keeps text as UTF-32 and ONNX as UTF-8. As in Python's "surrogateescape", a byte that is not valid
// UTF-8 stands as a code point from U+DC80 to U+DCFF, so any bytes survive the round trip.

#include <string>
#include <string_view>

namespace sardonyx::cli {

/// Throws on a number past the end of Unicode.
std::string encode_utf8(std::u32string_view points);
std::u32string decode_utf8(std::string_view bytes);

}  // namespace sardonyx::cli
