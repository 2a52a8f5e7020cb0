#pragma once

// The primitives on text, which is UTF-8. Patterns are in RE2's syntax.

#include <memory>
#include <string>
#include <vector>

#include "ir/builder.h"

namespace sardonyx {

/// (a, b), of one shape.
struct JoinStrings {
  static const OpDef def;
  bool operator==(const JoinStrings&) const = default;
};

/// Whether the pattern matches the whole of each string.
struct MatchPattern {
  static const OpDef def;
  std::string pattern;

  bool operator==(const MatchPattern&) const = default;
};

/// Drops the stop words from a vector of strings, and changes the case of the rest, one character at a time.
/// If none is left, the result is one empty string.
struct NormalizeStrings {
  enum class Case : uint8_t { kKeep, kLower, kUpper };

  static const OpDef def;
  std::vector<std::string> stop_words;
  bool case_sensitive = false;  ///< In finding stop words.
  Case change = Case::kKeep;
  bool turkic = false;  ///< The dotted and the dotless i are letters of their own.

  bool operator==(const NormalizeStrings&) const = default;
};

/// Cuts each string into pieces, which lie along a new last axis that is padded to fit the most. The second
/// output counts them.
struct SplitStrings {
  enum class By : uint8_t {
    kDelimiter,   ///< The text `patterns[0]`.
    kWhitespace,  ///< Runs of it, with none of the pieces empty.
    kSeparators,  ///< The matches of each pattern in turn.
    kTokens,      ///< The pieces are the matches of `patterns[0]`.
  };

  static const OpDef def;
  By by = By::kWhitespace;
  std::vector<std::string> patterns;
  int64_t most_cuts = INT64_MAX;  ///< For the first two ways.
  int64_t fewest_characters = 0;  ///< For the other two: shorter pieces are dropped.
  bool marks = false;             ///< The pieces come between "\x02" and "\x03".
  std::string padding;

  bool operator==(const SplitStrings&) const = default;
};

/// [rows, tokens] to float32 [rows, width]: how often each n-gram of a pool occurs in each row.
struct CountNgrams {
  static const OpDef def;
  std::shared_ptr<const Constant> pool;  ///< The tokens of the 1-grams, then of the 2-grams, and so on.
  Shape starts;                          ///< Where those of each length begin in the pool, and its end.
  Shape columns;                         ///< For each n-gram, below `width`.
  int64_t width = 0;
  int64_t shortest = 1;
  int64_t longest = 1;
  int64_t most_skipped = 0;  ///< An n-gram's tokens are evenly spaced, with up to this many between them.

  bool operator==(const CountNgrams&) const = default;
};

}  // namespace sardonyx
