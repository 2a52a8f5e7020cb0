#include "utf8.h"

#include <bit>

#include "base/check.h"

namespace sardonyx::cli {
namespace {

constexpr char32_t kEscape = 0xDC00;
constexpr char32_t kLast = 0x10FFFF;

int encoded_size(char32_t point) { return point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4; }

/// Removes one code point from the front.
char32_t take_point(std::string_view& bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const int size = std::countl_one(lead);
  char32_t point = lead & (0x7F >> size);
  int taken = 1;
  for (; taken < size && taken < std::ssize(bytes) && (bytes[taken] & 0xC0) == 0x80; ++taken) {
    point = point << 6 | (bytes[taken] & 0x3F);
  }
  const bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
  const bool is_valid =
      size > 1 && taken == size && encoded_size(point) == size && point <= kLast && !is_surrogate;
  bytes.remove_prefix(is_valid ? size : 1);
  return is_valid || size == 0 ? point : kEscape + lead;
}

}  // namespace

std::string encode_utf8(std::u32string_view points) {
  std::string bytes;
  for (const char32_t point : points) {
    require(point <= kLast, "{} is not a Unicode code point", static_cast<uint32_t>(point));
    if (point < 0x80 || (point >= kEscape + 0x80 && point <= kEscape + 0xFF)) {
      bytes += static_cast<char>(point);
      continue;
    }
    const int size = encoded_size(point);
    bytes += static_cast<char>(0xFF00 >> size | point >> 6 * (size - 1));
    for (int i = size - 2; i >= 0; --i) bytes += static_cast<char>(0x80 | (point >> 6 * i & 0x3F));
  }
  return bytes;
}

std::u32string decode_utf8(std::string_view bytes) {
  std::u32string points;
  while (!bytes.empty()) points += take_point(bytes);
  return points;
}

}  // namespace sardonyx::cli
