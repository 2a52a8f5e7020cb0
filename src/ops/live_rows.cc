#include "ops/live_rows.h"

#include "ir/infer.h"

namespace sardonyx {
namespace {

void infer_live_rows(Infer& s) { s.add(Type::of_rank(DType::kInt64, 1)); }

void add_with_leading(Infer& s, const Dim& first, const Dim& second) {
  Type type = s.in(0);
  type.dims.at(0) = first;
  type.dims.at(1) = second;
  s.add(std::move(type));
}

void infer_pack_rows(Infer& s) { add_with_leading(s, 1, s.in(1).dim(0)); }

void infer_unpack_rows(Infer& s) {
  const Dims* sizes = s.contents(2);
  ensure(sizes != nullptr && sizes->size() == 2, "the sizes of a batch are tracked");
  add_with_leading(s, sizes->front(), sizes->back());
}

}  // namespace

const OpDef LiveRows::def = {.name = "LiveRows", .infer = infer_live_rows, .dynamic = true};
const OpDef PackRows::def = {.name = "PackRows", .infer = infer_pack_rows, .moves_only = true};
const OpDef UnpackRows::def = {
    .name = "UnpackRows", .infer = infer_unpack_rows, .shape_inputs = inputs_at(2), .moves_only = true};

}  // namespace sardonyx
