#include "ops/text.h"

#include <algorithm>

#include "onnx/import.h"
#include "onnx/ops/tabular.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace sardonyx::onnx {
namespace {

Val import_string_concat(Import& n) {
  const Val first = expand(n.input(0), {shape_of(n.input(1))});
  return n.builder().add(JoinStrings{}, {first, expand(n.input(1), {shape_of(first)})});
}

Val import_string_normalizer(Import& n) {
  const std::string language = n.string_attr("locale", "").substr(0, 2);
  const NormalizeStrings op{.stop_words = n.strings_attr("stopwords"),
                            .case_sensitive = n.flag("is_case_sensitive"),
                            .change = static_cast<NormalizeStrings::Case>(
                                choice_attr(n, "case_change_action", {"NONE", "LOWER", "UPPER"})),
                            .turkic = language == "tr" || language == "az"};
  const Val x = n.input(0);
  require(x.rank() == 1 || (x.rank() == 2 && may_equal(x.dim(0), 1)), "expected a vector or one row, got {}",
          x.type());
  return with_rank(n.builder().add(op, {x.rank() == 2 ? squeeze(x, {0}) : x}), x.rank());
}

Vals import_string_split(Import& n) {
  SplitStrings op;
  if (std::string delimiter = n.string_attr("delimiter", ""); !delimiter.empty()) {
    op = {.by = SplitStrings::By::kDelimiter, .patterns = {std::move(delimiter)}};
  }
  if (n.int_attr("maxsplit", -1) >= 0) op.most_cuts = n.int_attr("maxsplit");
  return n.builder().add_all(op, {n.input(0)});
}

Val import_tokenizer(Import& n) {
  SplitStrings op{.by = SplitStrings::By::kSeparators,
                  .patterns = n.strings_attr("separators"),
                  .fewest_characters = n.int_attr("mincharnum"),
                  .marks = n.flag("mark"),
                  .padding = n.string_attr("pad_value")};
  require(op.fewest_characters > 0, "'mincharnum' must be positive");
  if (op.patterns.empty() || op.patterns == std::vector<std::string>{""}) {
    op.by = SplitStrings::By::kTokens;
    op.patterns = {op.patterns.empty() ? n.string_attr("tokenexp") : "(?s)."};
  }
  return n.builder().add(op, {n.input(0)});
}

CountNgrams ngram_attrs(const Import& n) {
  CountNgrams op{.pool = std::make_shared<Constant>(strings_or_ints(n, "pool_strings", "pool_int64s")),
                 .starts = n.ints_attr("ngram_counts"),
                 .columns = n.ints_attr("ngram_indexes"),
                 .shortest = n.int_attr("min_gram_length"),
                 .longest = n.int_attr("max_gram_length"),
                 .most_skipped = n.int_attr("max_skip_count")};
  require(op.shortest > 0 && op.shortest <= op.longest && op.most_skipped >= 0,
          "n-grams cannot have lengths from {} to {} and skip {} tokens", op.shortest, op.longest,
          op.most_skipped);
  op.starts.push_back(op.pool->size());
  require(op.starts[0] >= 0 && std::ranges::is_sorted(op.starts) && op.pool->size() < INT32_MAX,
          "'ngram_counts' must rise within the pool");
  size_t ngrams = 0;
  for (size_t length = 1; length < op.starts.size(); ++length) {
    const auto tokens = static_cast<size_t>(op.starts[length] - op.starts[length - 1]);
    require(tokens % length == 0, "the pool's {} tokens for {}-grams leave some over", tokens, length);
    ngrams += tokens / length;
  }
  require(!op.columns.empty() && op.columns.size() >= ngrams && std::ranges::min(op.columns) >= 0,
          "'ngram_indexes' must give a column to each of the {} n-grams", ngrams);
  op.width = checked_add(std::ranges::max(op.columns), 1);
  return op;
}

/// The weights come in the pool's order.
Val column_weights(const Import& n, const CountNgrams& op) {
  const Tensor given = floats_tensor(n, "weights");
  require(given.size() == std::ssize(op.columns), "there are {} weights for {} n-grams", given.size(),
          op.columns.size());
  Tensor weights(DType::kFloat32, {op.width});
  std::ranges::fill(weights.elements<float>(), 1);
  for (size_t i = 0; i < op.columns.size(); ++i) {
    weights.elements<float>()[static_cast<size_t>(op.columns[i])] = given.elements<float>()[i];
  }
  return n.builder().constant(weights);
}

Val import_tf_idf(Import& n) {
  enum Mode : uint8_t { kCounts, kWeights, kWeightedCounts };
  const size_t mode = choose("mode", n.string_attr("mode"), {"TF", "IDF", "TFIDF"});
  const CountNgrams op = ngram_attrs(n);
  const Val x = is_integer(n.input(0).dtype()) ? cast(n.input(0), DType::kInt64) : n.input(0);
  Val counts = n.builder().add(op, {as_rows(with_rank(x, std::max(x.rank(), 1)))});
  if (mode == kWeights) counts = minimum(counts, 1);
  if (mode != kCounts &&
      std::ranges::any_of(n.floats_attr("weights"), [](float weight) { return weight != 1; })) {
    counts = counts * column_weights(n, op);
  }
  return x.rank() == 2 ? counts : squeeze(counts, {0});
}

}  // namespace

Family text_operators() {
  return {
      kOnnxDomain,
      {
          {"RegexFullMatch",
           [](Import& n) { return n.builder().add(MatchPattern{n.string_attr("pattern")}, {n.input(0)}); }},
          {"StringConcat", import_string_concat},
          {"StringNormalizer", import_string_normalizer},
          {"StringSplit", import_string_split},
          {"TfIdfVectorizer", import_tf_idf},
      }};
}

/// scikit-learn's text pipelines are converted to this.
Family tokenizer_operators() { return {kMicrosoftDomain, {{"Tokenizer", import_tokenizer}}}; }

}  // namespace sardonyx::onnx
