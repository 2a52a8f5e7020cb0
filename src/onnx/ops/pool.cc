#include "ops/pool.h"

#include "onnx/import.h"
#include "onnx/window.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

Vals pool(const Import& n, Val x, Pool::Kind kind, Pool::Indices indices = Pool::Indices::kNone) {
  Pool op{kind, n.ints_attr("kernel_shape"), window_attrs(n, x), indices};
  Vals results = n.builder().add_all(std::move(op), {channels_last(x)});
  for (Val& result : results) result = channels_first(result);
  return results;
}

Val global_pool(Val x, Reduce::Kind kind) {
  require(x.rank() >= 2, "expected an input with a batch and channels, got {}", x.type());
  return reduce(kind, x, axis_range(2, x.rank()));
}

/// The p-norm over whatever `sum` adds up.
Val norm(const Import& n, Val (*sum)(const Import&, Val)) {
  const double p = n.opset() < 2 ? n.float_attr("p", 2.0F) : static_cast<double>(n.int_attr("p", 2));
  require(p > 0, "p must be positive, not {}", p);
  const DType dtype = n.input(0).dtype();
  require(is_float(dtype), "cannot pool elements of type {}", dtype);
  const Val x = dtype == DType::kFloat64 ? n.input(0) : cast(n.input(0), DType::kFloat32);
  if (p == 1) return cast(sum(n, abs(x)), dtype);
  return cast(p == 2 ? sqrt(sum(n, x * x)) : pow(sum(n, pow(abs(x), p)), 1 / p), dtype);
}

Vals import_max_pool(Import& n) {
  const auto order = n.flag("storage_order") ? Pool::Indices::kColumnMajor : Pool::Indices::kRowMajor;
  return pool(n, n.input(0), Pool::Kind::kMax, n.wants_output(1) ? order : Pool::Indices::kNone);
}

Vals import_average_pool(Import& n) {
  return pool(n, n.input(0), n.flag("count_include_pad") ? Pool::Kind::kPaddedMean : Pool::Kind::kMean);
}

Val window_sum(const Import& n, Val x) { return pool(n, x, Pool::Kind::kSum).front(); }
Val global_sum(const Import& /*n*/, Val x) { return global_pool(x, Reduce::Kind::kSum); }

}  // namespace

Family pool_family() {
  return {kOnnxDomain,
          {
              {"MaxPool", import_max_pool},
              {"AveragePool", import_average_pool},
              {"LpPool", [](Import& n) { return norm(n, window_sum); }},
              {"GlobalMaxPool", [](Import& n) { return global_pool(n.input(0), Reduce::Kind::kMax); }},
              {"GlobalAveragePool", [](Import& n) { return global_pool(n.input(0), Reduce::Kind::kMean); }},
              {"GlobalLpPool", [](Import& n) { return norm(n, global_sum); }},
          }};
}

}  // namespace sardonyx::onnx
