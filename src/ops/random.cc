#include "ops/random.h"

#include <numbers>

#include "ir/infer.h"
#include "ops/elementwise.h"

namespace sardonyx {
namespace {

void infer_uniform(Infer& s) {
  const std::optional<Dims> dims = s.ints(0);
  require(dims.has_value(), "the rank of a random tensor must be known");
  for (const Dim& dim : *dims) require(!dim.known() || dim.value() >= 0, "a size is negative: {}", *dims);
  ensure(!s.has(1) || (s.in(1).dtype == DType::kInt64 && s.in(1).known_size() == 1), "a key is one int64");
  s.add(s.attrs<Uniform>().dtype, *dims);
}

void infer_search_sorted(Infer& s) {
  ensure(s.in(0).rank() == 2 && s.in(1).rank() == 2 && s.in(0).dtype == s.in(1).dtype,
         "bounds and values are matrices of one dtype");
  s.add(DType::kInt64, {unify(s.in(0).dim(0), s.in(1).dim(0), "rows"), s.in(1).dim(1)});
}

}  // namespace

const OpDef Uniform::def = {
    .name = "Uniform", .infer = infer_uniform, .shape_inputs = inputs_at(0), .random = true};
const OpDef SearchSorted::def = {.name = "SearchSorted", .infer = infer_search_sorted};

Val uniform(Val shape, DType dtype, std::optional<uint64_t> seed) {
  return shape.builder().add(Uniform{dtype == DType::kFloat64 ? dtype : DType::kFloat32, seed}, {shape});
}

/// Box and Muller's transform.
Val normal(Val shape, DType dtype, std::optional<uint64_t> seed) {
  const Val radius = sqrt(log(1 - uniform(shape, dtype, seed)) * -2);
  const Val turns = uniform(shape, dtype, seed ? std::optional(~*seed) : std::nullopt);
  return radius * apply(Math::kCos, turns * (2 * std::numbers::pi));
}

}  // namespace sardonyx
