#include "ops/text.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_set>

#include "base/unicode.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using Pieces = std::vector<std::string_view>;

std::shared_ptr<const RE2> compile(const std::string& pattern) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  auto compiled = std::make_shared<const RE2>(pattern, options);
  if (!compiled->ok())
    fail(ErrorCode::kInvalidModel, "the pattern '{}' is invalid: {}", pattern, compiled->error());
  return compiled;
}

bool matches_whole(const RE2& pattern, std::string_view text) {
  return pattern.Match({text.data(), text.size()}, 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
}

Step bind_join(Binding& b) {
  return [count = b.out(0).size](const Call& call) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string_view first = view(call.in<StringRef>(0)[i]);
      const std::string_view second = view(call.in<StringRef>(1)[i]);
      std::string joined;
      joined.reserve(first.size() + second.size());
      call.out<StringRef>(0)[i] = call.strings.keep(std::move(joined.append(first).append(second)));
    }
  };
}

Kernel prepare_match(Preparation& p) {
  return {.bind = [shared = compile(p.attrs<MatchPattern>().pattern)](Binding& b) -> Step {
    // One thread: RE2 takes a lock for each match, which threads would fight over.
    return [pattern = shared.get(), count = b.in(0).size](const Call& call) {
      for (int64_t i = 0; i < count; ++i)
        call.out<bool>(0)[i] = matches_whole(*pattern, view(call.in<StringRef>(0)[i]));
    };
  }};
}

Kernel prepare_normalize(Preparation& p) {
  const auto& op = p.attrs<NormalizeStrings>();
  const auto comparable = [exact = op.case_sensitive, turkic = op.turkic](std::string_view word) {
    return exact ? std::string(word) : change_case(word, false, turkic);
  };
  std::unordered_set<std::string> stop_words;
  for (const std::string& word : op.stop_words) stop_words.insert(comparable(word));
  return {.run = [=, change = op.change, turkic = op.turkic](Run& /*run*/, std::span<Value> inputs,
                                                             std::span<Value> outputs) {
    std::vector<std::string> kept;
    kept.reserve(static_cast<size_t>(inputs[0].tensor().size()));
    for (const StringRef element : inputs[0].tensor().elements<const StringRef>()) {
      const std::string_view word = view(element);
      if (!stop_words.empty() && stop_words.contains(comparable(word))) continue;
      kept.push_back(change == NormalizeStrings::Case::kKeep
                         ? std::string(word)
                         : change_case(word, change == NormalizeStrings::Case::kUpper, turkic));
    }
    if (kept.empty()) kept.emplace_back();
    const Shape shape = {std::ssize(kept)};
    outputs[0] = Tensor::of_strings(shape, std::move(kept));
  }};
}

class Splitter {
 public:
  explicit Splitter(const SplitStrings& op) : op_(op) {
    if (op.by == By::kDelimiter) return;
    for (const std::string& pattern : op.patterns) patterns_.push_back(compile(pattern));
    // scikit-learn's words are runs of one class of ASCII characters, which a table finds many times sooner.
    if (op.by == By::kTokens && matches_whole(*compile(R"(\[[\w'-]+\]\+|\\[wd]\+)"), op.patterns[0])) {
      word_bytes_.emplace();
      for (char byte = 1; byte < 127; ++byte)
        (*word_bytes_)[static_cast<size_t>(byte)] = matches_whole(*patterns_[0], {&byte, 1});
    }
  }

  void run(const Tensor& x, std::span<Value> outputs) const {
    Tensor counts(DType::kInt64, x.shape());
    Pieces pieces;
    int64_t most = 0;
    auto* count = counts.elements<int64_t>().data();
    for (const StringRef element : x.elements<const StringRef>()) {
      const int64_t before = std::ssize(pieces);
      split(view(element), pieces);
      *count = std::ssize(pieces) - before;
      most = std::max(most, *count++);
    }
    outputs[0] = lay_out(pieces, counts, most);
    outputs[1] = std::move(counts);
  }

 private:
  using By = SplitStrings::By;

  /// The padding and the marks are stored once, however often they appear.
  Tensor lay_out(const Pieces& pieces, const Tensor& counts, int64_t most) const {
    const bool marks = op_.marks && most > 0;
    Shape shape = counts.shape();
    shape.push_back(most + (marks ? 2 : 0));
    struct Storage {
      Tensor references;
      std::vector<std::string> strings;
    };
    const auto storage =
        std::make_shared<Storage>(Storage{Tensor(DType::kString, shape), {op_.padding, "\x02", "\x03"}});
    storage->strings.insert(storage->strings.end(), pieces.begin(), pieces.end());
    const std::string* fixed = storage->strings.data();
    const std::string* next = fixed + 3;
    auto* out = static_cast<StringRef*>(storage->references.data());
    for (const int64_t count : counts.elements<const int64_t>()) {
      if (marks) *out++ = fixed + 1;
      for (int64_t i = 0; i < count; ++i) *out++ = next++;
      if (marks) *out++ = fixed + 2;
      out = std::fill_n(out, most - count, fixed);
    }
    return {DType::kString, shape, storage->references.data(), storage};
  }

  void split(std::string_view text, Pieces& pieces) const {
    switch (op_.by) {
      case By::kDelimiter: return split_at_delimiter(text, pieces);
      case By::kWhitespace: return split_at_whitespace(text, pieces);
      case By::kSeparators: return split_at_separators(text, pieces);
      case By::kTokens: return word_bytes_ ? find_words(text, pieces) : find_tokens(text, pieces);
    }
  }

  void split_at_delimiter(std::string_view text, Pieces& pieces) const {
    const std::string& delimiter = op_.patterns[0];
    for (int64_t cuts = 0; cuts < op_.most_cuts; ++cuts) {
      const size_t end = text.find(delimiter);
      if (end == std::string_view::npos) break;
      pieces.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter.size());
    }
    pieces.push_back(text);
  }

  void split_at_whitespace(std::string_view text, Pieces& pieces) const {
    const auto skip = [&](bool whitespace) {
      while (!text.empty()) {
        const Character next =
            (text[0] & 0x80) == 0 ? Character{static_cast<char32_t>(text[0]), 1} : first_character(text);
        if (is_whitespace(next.code) != whitespace) break;
        text.remove_prefix(next.bytes);
      }
    };
    for (int64_t cuts = 0; skip(true), !text.empty(); ++cuts) {
      if (cuts == op_.most_cuts) return pieces.push_back(text);
      const char* start = text.data();
      skip(false);
      pieces.emplace_back(start, text.data());
    }
  }

  bool long_enough(std::string_view piece) const {
    return static_cast<int64_t>(count_characters(piece)) >= op_.fewest_characters;
  }

  /// The first match that starts at `from` or later.
  static std::optional<std::string_view> search(const RE2& pattern, std::string_view text, size_t from) {
    re2::StringPiece match;
    if (from >= text.size() ||
        !pattern.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1))
      return {};
    return std::string_view(match.data(), match.size());
  }

  static size_t past_character(std::string_view text, size_t at) {
    return at < text.size() ? at + first_character(text.substr(at)).bytes : at;
  }

  void split_at_separators(std::string_view whole, Pieces& pieces) const {
    const size_t first = pieces.size();
    pieces.push_back(whole);
    for (const auto& separator : patterns_) {
      const size_t uncut = pieces.size();
      for (size_t i = first; i < uncut; ++i) {
        const std::string_view text = pieces[i];
        for (size_t from = 0; from < text.size();) {
          const std::string_view match = search(*separator, text, from).value_or(text.substr(text.size()));
          const auto at = static_cast<size_t>(match.data() - text.data());
          if (long_enough(text.substr(from, at - from))) pieces.push_back(text.substr(from, at - from));
          from = match.empty() ? past_character(text, at) : at + match.size();
        }
      }
      pieces.erase(pieces.begin() + static_cast<ptrdiff_t>(first),
                   pieces.begin() + static_cast<ptrdiff_t>(uncut));
    }
  }

  void find_tokens(std::string_view text, Pieces& pieces) const {
    size_t from = 0;
    while (const auto match = search(*patterns_[0], text, from)) {
      const auto at = static_cast<size_t>(match->data() - text.data());
      const bool keep = !match->empty() && long_enough(*match);
      if (keep) pieces.push_back(*match);
      from = keep ? at + match->size() : past_character(text, at);
    }
  }

  void find_words(std::string_view text, Pieces& pieces) const {
    const auto in_word = [&](char byte) { return (*word_bytes_)[static_cast<unsigned char>(byte)]; };
    for (auto end = text.begin(); end != text.end();) {
      const auto start = std::find_if(end, text.end(), in_word);
      end = std::find_if_not(start, text.end(), in_word);
      if (end - start >= op_.fewest_characters) pieces.emplace_back(start, end);
    }
  }

  SplitStrings op_;
  std::vector<std::shared_ptr<const RE2>> patterns_;
  std::optional<std::array<bool, 256>> word_bytes_;
};

Kernel prepare_split(Preparation& p) {
  return {.run = [splitter = Splitter(p.attrs<SplitStrings>())](Run& /*run*/, std::span<Value> inputs,
                                                                std::span<Value> outputs) {
    splitter.run(inputs[0].tensor(), outputs);
  }};
}

}  // namespace

KernelTable text_kernels() {
  return {{JoinStrings::def, bind_join},
          {MatchPattern::def, prepare_match},
          {NormalizeStrings::def, prepare_normalize},
          {SplitStrings::def, prepare_split}};
}

}  // namespace sardonyx::cpu
