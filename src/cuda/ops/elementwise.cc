#include "ops/elementwise.h"

#include "base/scalar.h"
#include "cuda/ops/operator.h"
#include "ops/shape.h"

namespace sardonyx::cuda {
namespace {

Step bind_map(const Site& site) {
  Binding& b = site.binding;
  Result result{.to = site.result.to, .chain = chain_of(b.operation().op, b.out(0).dtype)};
  for (size_t i = 0; i < b.input_count(); ++i) {
    result.inputs.push_back(site.input(i));
    if (b.in(i).size == b.out(0).size) b.may_overwrite(0, i);
  }
  return bind_chain(site, result);
}

Step bind_range(const Site& site) {
  const DType dtype = site.in(0).dtype;
  Source k = site.source("range");
  k.type("T", dtype);
  k.type("Exact", is_float(dtype) ? DType::kFloat64 : DType::kUInt64);
  if (is_float(dtype)) {
    k.real("start", load_double(*site.in(0).value, 0));
    k.real("step", load_double(*site.in(2).value, 0));
  } else {
    k.integer("start", load_int(*site.in(0).value, 0));
    k.integer("step", load_int(*site.in(2).value, 0));
  }
  site.result.add_to(k, 1);
  return k.over(site.result.size());
}

}  // namespace

Operators elementwise_operators() {
  return {{.def = &Elementwise::def, .bind = bind_map, .takes_epilogue = false},
          {.def = &Map::def, .bind = bind_map, .takes_epilogue = false},
          {&Range::def, bind_range}};
}

}  // namespace sardonyx::cuda
