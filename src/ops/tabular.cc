#include "ops/tabular.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_lookup(Infer& s) {
  const DType keys = s.attrs<Lookup>().keys->dtype();
  require(s.in(0).dtype == keys, "the keys are of type {}, but the input is {}", keys, s.in(0));
  s.add(DType::kInt64, s.in(0).dims);
}

void infer_zip_map(Infer& s) {
  require(s.in(1).rank() == 2 && may_equal(s.in(0).dim(0), s.in(1).dim(1)),
          "expected a column for each of the {} keys, got {}", s.in(0).dim(0), s.in(1));
  s.add({.kind = Type::Kind::kSequence});
}

void infer_unzip_map(Infer& s) {
  require(s.in(0).kind == Type::Kind::kMap, "expected a map, got {}", s.in(0));
  const Dim size = Dim::unknown();
  s.add(s.attrs<UnzipMap>().key_dtype, {size});
  s.add(s.in(0).dtype, {size});
}

void infer_couple_pairs(Infer& s) {
  const int64_t classes = s.attrs<CouplePairs>().classes;
  const Type& pairs = s.in(0);
  require(pairs.dtype == DType::kFloat32 && pairs.rank() == 2 && pairs.dim(1) == classes * (classes - 1) / 2,
          "expected a probability for each pair of {} classes, got {}", classes, pairs);
  s.add(DType::kFloat32, {pairs.dim(0), classes});
}

}  // namespace

const OpDef Lookup::def = {.name = "Lookup", .infer = infer_lookup};
const OpDef ZipMap::def = {.name = "ZipMap", .infer = infer_zip_map, .dynamic = true};
const OpDef UnzipMap::def = {.name = "UnzipMap", .infer = infer_unzip_map, .dynamic = true};
const OpDef CouplePairs::def = {.name = "CouplePairs", .infer = infer_couple_pairs};

}  // namespace sardonyx
