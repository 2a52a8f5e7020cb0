#include "ops/reduce.h"

#include <cmath>

#include "onnx/import.h"
#include "ops/determinant.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace sardonyx::onnx {
namespace {

using Kind = Reduce::Kind;

Axes reduced_axes(const Import& n) {
  const int rank = n.input(0).rank();
  Axes axes;
  for (const int64_t axis : n.has_input(1) ? n.constant_ints(1) : n.ints_attr("axes")) {
    if (!contains(axes, normalize_axis(axis, rank))) axes.push_back(normalize_axis(axis, rank));
  }
  return axes.empty() && !n.flag("noop_with_empty_axes") ? axis_range(0, rank) : axes;
}

/// `kBuild` keeps the axes, and may change the dtype.
template <Val (*kBuild)(Val, const Axes&)>
Val reduction(Import& n) {
  const Axes axes = reduced_axes(n);
  const Val kept = cast(kBuild(n.input(0), axes), n.input(0).dtype());
  return n.flag("keepdims", true) ? kept : squeeze(kept, axes);
}

template <Kind kKind>
Val plain(Val x, const Axes& axes) {
  return reduce(kKind, x, axes);
}

Val l1(Val x, const Axes& axes) { return sum_keep(abs(x), axes); }
Val sum_square(Val x, const Axes& axes) { return sum_keep(x * x, axes); }
Val log_sum(Val x, const Axes& axes) { return log(sum_keep(as_real(x), axes)); }

Val l2(Val x, const Axes& axes) {
  if (is_float(x.dtype())) return euclidean_norm(x, axes);
  return sqrt(sum_square(as_real(x), axes));
}

Val log_sum_exp(Val x, const Axes& axes) {
  x = as_real(x);
  const Val top = max_keep(x, axes);
  const Val shift = where(abs(top) < INFINITY, top, 0);
  return log(sum_keep(exp(x - shift), axes)) + shift;
}

template <bool kLargest>
Val import_arg_extreme(Import& n) {
  const int axis = n.axis_attr("axis", n.input(0).rank(), 0);
  const Val places = arg_extreme(n.input(0), {axis, kLargest, n.flag("select_last_index")});
  return n.flag("keepdims", true) ? places : squeeze(places, {axis});
}

template <Cumulate::Kind kKind>
Val import_cumulate(Import& n) {
  const Shape axis = n.constant_ints(1);
  require(axis.size() == 1, "expected one axis, got {}", axis);
  return cumulate(n.input(0), {kKind, normalize_axis(axis[0], n.input(0).rank()), n.flag("exclusive"),
                               n.flag("reverse")});
}

Val import_log_cum_sum_exp(Import& n) {
  return cumulate(n.input(0), {Cumulate::Kind::kLogSumExp, n.axis_attr("axis", n.input(0).rank(), 0)});
}

}  // namespace

Family reduce_family() {
  return {kOnnxDomain,
          {
              {"ReduceSum", reduction<plain<Kind::kSum>>},
              {"ReduceMean", reduction<plain<Kind::kMean>>},
              {"ReduceProd", reduction<plain<Kind::kProduct>>},
              {"ReduceMin", reduction<plain<Kind::kMin>>},
              {"ReduceMax", reduction<plain<Kind::kMax>>},
              {"ReduceL1", reduction<l1>},
              {"ReduceL2", reduction<l2>},
              {"ReduceSumSquare", reduction<sum_square>},
              {"ReduceLogSum", reduction<log_sum>},
              {"ReduceLogSumExp", reduction<log_sum_exp>},
              {"ArgMax", import_arg_extreme<true>},
              {"ArgMin", import_arg_extreme<false>},
              {"CumSum", import_cumulate<Cumulate::Kind::kSum>},
              {"CumProd", import_cumulate<Cumulate::Kind::kProduct>},
              {"LogCumSumExp", import_log_cum_sum_exp},
              {"Det", [](Import& n) { return n.builder().add(Determinant{}, {n.input(0)}); }},
          }};
}

}  // namespace sardonyx::onnx
