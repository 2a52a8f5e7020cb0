#include "base/unicode.h"

#include <algorithm>
#include <array>
#include <bit>
#include <clocale>
#include <cwctype>

#include "base/check.h"

namespace sardonyx {
namespace {

constexpr std::array<char32_t, 3> kFirstOfLength = {0x80, 0x800, 0x10000};  // for 2, 3 and 4 bytes

char32_t change_case(char32_t code, bool upper, bool turkic) {
  if (turkic && code == (upper ? U'i' : U'I')) return upper ? U'İ' : U'ı';
  static const locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (locale == nullptr)
    fail(ErrorCode::kNotImplemented, "changing the case of text beyond ASCII needs the locale C.UTF-8");
  return upper ? towupper_l(code, locale) : towlower_l(code, locale);
}

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  bool valid = bytes >= 2 && bytes <= std::min<size_t>(4, text.size());
  char32_t code = lead & (0x7FU >> bytes);
  for (size_t i = 1; valid && i < bytes; ++i) {
    valid = (text[i] & 0xC0) == 0x80;
    code = code << 6 | (text[i] & 0x3FU);
  }
  require(valid && code >= kFirstOfLength[bytes - 2] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF),
          "a string is not valid UTF-8");
  return {code, bytes};
}

void append_character(std::string& text, char32_t code) {
  require(code <= 0x10FFFF, "{} is not a Unicode character", static_cast<uint32_t>(code));
  const auto more =
      static_cast<unsigned>(std::ranges::upper_bound(kFirstOfLength, code) - kFirstOfLength.begin());
  text += static_cast<char>(more == 0 ? code : 0xFF80U >> more | code >> (6 * more));
  for (unsigned left = more; left-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3F));
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).bytes);
  return count;
}

bool is_whitespace(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return (code >= 0x2000 && code <= 0x200A) ||
         std::u32string_view(U"\x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000").find(code) !=
             std::u32string_view::npos;
}

std::string change_case(std::string_view text, bool upper, bool turkic) {
  if (!turkic && std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; })) {
    std::string result(text);
    const char first = upper ? 'a' : 'A';
    for (char& byte : result)
      byte = static_cast<char>(byte ^ (static_cast<unsigned char>(byte - first) < 26 ? 0x20 : 0));
    return result;
  }
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    append_character(result, change_case(code, upper, turkic));
    text.remove_prefix(bytes);
  }
  return result;
}

}  // namespace sardonyx
