#include "npy.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/check.h"
#include "base/unicode.h"

namespace sardonyx::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

/// NumPy's kind letter for each DType that it has itself.
constexpr std::string_view kKinds = "?fuiuiiiUbffuucc";
static_assert(kKinds.size() == static_cast<size_t>(DType::kBFloat16));

char kind_of(DType dtype) { return dtype < DType::kBFloat16 ? kKinds[static_cast<size_t>(dtype)] : 'V'; }

struct Header {
  char kind = 0;
  int64_t width = 0;  ///< Bytes per element.
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
};

/// Removes the header from the front of `bytes`.
std::string take_header_text(std::string_view& bytes) {
  require(bytes.starts_with(kMagic) && bytes.size() >= 12, "not a .npy file");
  const size_t length_size = bytes[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kMagic.size() + 2], length_size);
  bytes.remove_prefix(kMagic.size() + 2 + length_size);
  require(length <= bytes.size(), "the header is cut short");
  std::string text(bytes.substr(0, length));
  bytes.remove_prefix(length);
  return text;
}

Header parse_header(const std::string& text) {
  require(!RE2::PartialMatch(text, "'descr': *'.?O"),
          "arrays of Python objects cannot be read; save strings with dtype=str");
  Header header;
  char order = 0;
  require(
      RE2::PartialMatch(text, R"('descr': *'([<>|=])(\w)(\d{1,9})')", &order, &header.kind, &header.width),
      "the elements are not plain numbers or strings");
  if (header.kind == 'U') header.width *= sizeof(char32_t);
  header.big_endian = order == '>';
  header.column_major = RE2::PartialMatch(text, "'fortran_order': *True");
  re2::StringPiece sizes;
  require(RE2::PartialMatch(text, R"('shape': *\(((?: *\d{1,18},?)*) *\))", &sizes),
          "the header has no valid shape");
  for (int64_t size = 0; RE2::FindAndConsume(&sizes, R"((\d+))", &size);) header.shape.push_back(size);
  return header;
}

void swap_bytes(std::string& elements, const Header& header) {
  const int64_t unit = header.kind == 'U' ? 4 : header.kind == 'c' ? header.width / 2 : header.width;
  if (unit < 2) return;
  for (auto at = elements.begin(); elements.end() - at >= unit; at += unit) std::reverse(at, at + unit);
}

std::string to_row_major(const std::string& elements, const Header& header) {
  std::string result(elements.size(), '\0');
  const int64_t count = element_count(header.shape);
  for (int64_t source = 0; source < count; ++source) {
    int64_t target = 0;
    int64_t rest = source;
    for (const int64_t size : header.shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    std::copy_n(elements.begin() + source * header.width, header.width,
                result.begin() + target * header.width);
  }
  return result;
}

Tensor read_strings(std::string_view elements, const Header& header) {
  std::vector<std::string> strings;
  for (; !elements.empty(); elements.remove_prefix(header.width)) {
    std::string text(elements.substr(0, header.width));
    if (header.kind == 'U') {
      std::u32string points(text.size() / sizeof(char32_t), 0);
      std::memcpy(points.data(), text.data(), text.size());
      text.clear();
      for (const char32_t code : points) append_character(text, code);
    }
    text.erase(text.find_last_not_of('\0') + 1);
    strings.push_back(std::move(text));
  }
  return Tensor::of_strings(header.shape, std::move(strings));
}

DType numeric_dtype(const Header& header, DType declared) {
  const auto has_width = [&](DType dtype) {
    return static_cast<int64_t>(element_size(dtype)) == header.width;
  };
  for (size_t index = 1; index < kKinds.size(); ++index) {
    if (kKinds[index] == header.kind && has_width(DType(index))) return DType(index);
  }
  // ml_dtypes calls one of its 8-bit floats "f1", and its other types raw bytes.
  require(kind_of(declared) == 'V' && has_width(declared),
          "elements of NumPy's type '{}{}' cannot be read as {}", header.kind, header.width, declared);
  return declared;
}

std::u32string to_utf32(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    const Character next = first_character(text);
    points += next.code;
    text.remove_prefix(next.bytes);
  }
  return points;
}

/// The strings as UTF-32, each padded to `width` characters.
std::string pad_strings(const Tensor& tensor, size_t& width) {
  std::vector<std::u32string> strings;
  width = 1;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    width = std::max(width, strings.emplace_back(to_utf32(tensor.string(i))).size());
  }
  std::string bytes;
  for (std::u32string& points : strings) {
    points.resize(width);
    bytes.append(reinterpret_cast<const char*>(points.data()), width * sizeof(char32_t));
  }
  return bytes;
}

}  // namespace

Tensor parse_npy(std::string_view bytes, DType declared) {
  const Header header = parse_header(take_header_text(bytes));
  const int64_t size = checked_mul(element_count(header.shape), header.width);
  require(static_cast<size_t>(size) == bytes.size() && (size > 0 || element_count(header.shape) == 0),
          "the shape {} needs {} bytes of elements, but there are {}", header.shape, size, bytes.size());
  std::string elements(bytes);
  if (header.big_endian) swap_bytes(elements, header);
  if (header.column_major) elements = to_row_major(elements, header);
  if (header.kind == 'U' || header.kind == 'S') return read_strings(elements, header);
  Tensor tensor(numeric_dtype(header, declared), header.shape);
  std::ranges::copy(elements, static_cast<char*>(tensor.data()));
  return tensor;
}

std::string serialize_npy(const Tensor& tensor) {
  size_t width = element_size(tensor.dtype());
  const std::string elements = tensor.dtype() == DType::kString
                                   ? pad_strings(tensor, width)
                                   : std::string(static_cast<const char*>(tensor.data()), tensor.byte_size());
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += text("{},", size);
  std::string header = text("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}",
                            kind_of(tensor.dtype()), width, sizes);
  // The elements start at a multiple of 64 bytes.
  constexpr size_t kPrefixSize = kMagic.size() + 4;
  header.append(63 - (kPrefixSize + header.size()) % 64, ' ') += '\n';
  const std::array<char, 4> version_and_length = {1, 0, static_cast<char>(header.size() & 0xFF),
                                                  static_cast<char>(header.size() >> 8)};
  return std::string(kMagic).append(version_and_length.data(), version_and_length.size()) + header + elements;
}

}  // namespace sardonyx::cli
