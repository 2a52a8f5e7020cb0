#include "ops/text.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

const Dims& dims_of_strings(const Infer& s, size_t input) {
  require(s.in(input).is_ranked_tensor() && s.in(input).dtype == DType::kString, "expected strings, got {}",
          s.in(input));
  return s.in(input).dims;
}

void infer_join(Infer& s) {
  Dims dims = dims_of_strings(s, 0);
  const Dims& others = dims_of_strings(s, 1);
  require(dims.size() == others.size(), "cannot join {} and {}", s.in(0), s.in(1));
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = unify(dims[axis], others[axis], "the sizes");
  s.add(DType::kString, std::move(dims));
}

void infer_match(Infer& s) { s.add(DType::kBool, dims_of_strings(s, 0)); }

void infer_normalize(Infer& s) {
  require(dims_of_strings(s, 0).size() == 1, "expected a vector of strings, got {}", s.in(0));
  s.add(Type::of_rank(DType::kString, 1));
}

void infer_split(Infer& s) {
  Dims dims = dims_of_strings(s, 0);
  dims.push_back(Dim::unknown());
  s.add(DType::kString, std::move(dims));
  s.add(DType::kInt64, s.in(0).dims);
}

void infer_count_ngrams(Infer& s) {
  const auto& op = s.attrs<CountNgrams>();
  require(s.in(0).dtype == op.pool->dtype() && s.in(0).rank() == 2, "expected rows of {}, got {}",
          op.pool->dtype(), s.in(0));
  s.add(DType::kFloat32, {s.in(0).dim(0), op.width});
}

}  // namespace

const OpDef JoinStrings::def = {.name = "JoinStrings", .infer = infer_join};
const OpDef MatchPattern::def = {.name = "MatchPattern", .infer = infer_match};
const OpDef NormalizeStrings::def = {.name = "NormalizeStrings", .infer = infer_normalize, .dynamic = true};
const OpDef SplitStrings::def = {.name = "SplitStrings", .infer = infer_split, .dynamic = true};
const OpDef CountNgrams::def = {.name = "CountNgrams", .infer = infer_count_ngrams};

}  // namespace sardonyx
