// The operators that read, change or fill shapes.

#include "ops/shape.h"

#include <algorithm>

#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"

namespace sardonyx::onnx {
namespace {

Val shape(Import& n) {
  const int rank = n.input(0).rank();
  const auto bound = [&](std::string_view name, int fallback) {
    const int64_t axis = n.int_attr(name, fallback);
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  return shape_of(n.input(0), axis_range(bound("start", 0), bound("end", rank)));
}

Val size(Import& n) { return size_of(flatten(n.input(0), 0, n.input(0).rank()), 0); }

Val reshape_to(Import& n) {
  const Val target = n.opset() < 5 ? n.builder().ints(n.ints_attr("shape")) : n.input(1);
  return n.builder().add(Reshape{.zero_copies = !n.flag("allowzero")}, {n.input(0), target});
}

Val flatten_to_matrix(Import& n) {
  const int rank = n.input(0).rank();
  const int axis = n.int_attr("axis", 1) == rank ? rank : n.axis_attr("axis", rank, 1);
  return n.builder().add(Regroup{{{0, axis}, {axis, rank - axis}}}, {n.input(0)});
}

Shape axes_of(Import& n) { return n.opset() < 13 ? n.ints_attr("axes") : n.constant_ints(1); }

Val squeeze_axes(Import& n) {
  const Val x = n.input(0);
  if (n.has("axes") || n.has_input(1)) return squeeze(x, normalize_axes(axes_of(n), x.rank()));
  if (!all_known(x.dims())) {
    const Val sizes = shape_of(x);
    return reshape(x, {compress(sizes, ~equal(sizes, 1), 0)});
  }
  Axes ones;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) ones.push_back(axis);
  }
  return squeeze(x, ones);
}

Val unsqueeze_axes(Import& n) {
  const Shape axes = axes_of(n);
  return unsqueeze(n.input(0), normalize_axes(axes, n.input(0).rank() + static_cast<int>(axes.size())));
}

Val constant_of_shape(Import& n) {
  const auto value = n.tensor_attr("value");
  if (value == nullptr) return expand(n.builder().scalar(DType::kFloat32, 0), {n.input(0)});
  require(value->size() == 1, "the value must be one element, but has the shape {}", value->shape());
  return expand(n.builder().constant(reshaped(value, {})), {n.input(0)});
}

}  // namespace

Family shape_operators() {
  return {kOnnxDomain,
          {
              {"Shape", shape},
              {"Size", size},
              {"Reshape", reshape_to},
              {"Flatten", flatten_to_matrix},
              {"Squeeze", squeeze_axes},
              {"Unsqueeze", unsqueeze_axes},
              {"Expand", [](Import& n) { return expand(n.input(0), {n.input(1)}); }},
              {"ConstantOfShape", constant_of_shape},
              {"Range", [](Import& n) { return range(n.input(0), n.input(1), n.input(2)); }},
          }};
}

}  // namespace sardonyx::onnx
