#include "ops/control.h"

#include "ir/infer.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

/// The outputs' types come from the bodies, and are worked out as those are built.
template <class Attrs>
void infer_given(Infer& s) {
  for (const Type& type : s.attrs<Attrs>().outputs) s.add(type);
}

void infer_deferred(Infer& s) {
  for (size_t i = 0; i < s.attrs<Deferred>().output_count; ++i) s.add(Type());
}

}  // namespace

const OpDef If::def = {.name = "If", .infer = infer_given<If>, .gradient = if_gradient, .dynamic = true};
const OpDef Loop::def = {
    .name = "Loop", .infer = infer_given<Loop>, .gradient = loop_gradient, .dynamic = true};
// The graph may hold random operators.
const OpDef Deferred::def = {.name = "Deferred", .infer = infer_deferred, .dynamic = true, .random = true};
const OpDef Fail::def = {.name = "Fail", .infer = [](Infer& s) { s.add(Type()); }, .dynamic = true};

bool is_open(const Type& type) {
  if (type.kind == Type::Kind::kUnknown) return type != none_type();
  return type.kind == Type::Kind::kTensor && !type.is_ranked_tensor();
}

Type either(const Type& a, const Type& b) {
  if (a == none_type() || b == none_type()) {
    Type other = a == none_type() ? b : a;
    other.optional |= other.kind != Type::Kind::kUnknown;
    return other;
  }
  if (a.kind == Type::Kind::kUnknown || a.kind != b.kind || a.dtype != b.dtype) return {};
  Type type{a.kind, a.optional || b.optional, a.dtype, a.ranked && b.ranked && a.rank() == b.rank()};
  for (int axis = 0; type.ranked && axis < a.rank(); ++axis) {
    type.dims.push_back(a.dims[axis] == b.dims[axis] ? a.dims[axis] : Dim::unknown());
  }
  return type;
}

Type with_new_symbols(Type type) {
  for (Dim& dim : type.dims) {
    if (!dim.known()) dim = Dim::unknown();
  }
  return type;
}

}  // namespace sardonyx
