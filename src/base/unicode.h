#pragma once

// The little of Unicode that the text operators need. It does not depend on the process's locale.

#include <string>
#include <string_view>

namespace sardonyx {

struct Character {
  char32_t code;
  size_t bytes;
};

/// The first character of text that is not empty. Throws unless it is valid UTF-8.
Character first_character(std::string_view text);
/// As UTF-8. Throws on a number past the end of Unicode.
void append_character(std::string& text, char32_t code);
/// Throws unless all of it is valid UTF-8.
size_t count_characters(std::string_view text);
bool is_whitespace(char32_t code);

/// Maps one character at a time. If `turkic`, the dotted and the dotless i each keep their kind.
std::string change_case(std::string_view text, bool upper, bool turkic);

}  // namespace sardonyx
