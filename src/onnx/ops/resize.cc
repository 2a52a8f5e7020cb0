#include "ops/resize.h"

#include <algorithm>
#include <cmath>

#include "onnx/choice.h"
#include "ops/elementwise.h"

namespace sardonyx::onnx {
namespace {

/// Rounds to the nearest value that an integer dtype has.
Val saturate(Val x, DType dtype) {
  const double span = std::ldexp(1.0, bit_width(dtype) - (is_signed_integer(dtype) ? 1 : 0));
  const double highest = std::floor(std::nextafter(span, 0.0));
  return cast(clamp(round(x), is_signed_integer(dtype) ? -span : 0, highest), dtype);
}

Val resize(const Resize& op, Val x, Val region, Val scales, Val sizes) {
  if (op.filter == Resize::Filter::kNearest || !is_integer(x.dtype()))
    return x.builder().add(op, {x, region, scales, sizes});
  const Val wide = cast(x, bit_width(x.dtype()) <= 8 ? DType::kFloat32 : DType::kFloat64);
  return saturate(resize(op, wide, region, scales, sizes), x.dtype());
}

/// Upsample, and Resize at opset 10.
Val import_upsample(Import& n) {
  const Val x = n.input(0);
  const Resize op{
      .axes = axis_range(0, x.rank()),
      .filter = n.string_attr("mode", "") == "bilinear"
                    ? Resize::Filter::kLinear
                    : choice_attr<Resize::Filter>(n, "mode", {"nearest", "linear"}),
      .mapping = Resize::Mapping::kAsymmetric,
      .rounding = Resize::Rounding::kByDirection,
  };
  if (n.opset() >= 9) return resize(op, x, {}, n.input(1), {});
  const std::vector<float> scales =
      n.opset() >= 7 ? n.floats_attr("scales")
                     : std::vector<float>{1, 1, n.float_attr("height_scale"), n.float_attr("width_scale")};
  return resize(op, x, {}, n.builder().constant(Tensor::of({std::ssize(scales)}, scales)), {});
}

Val import_resize(Import& n) {
  if (n.opset() < 11) return import_upsample(n);
  const Val x = n.input(0);
  const Shape axes = n.ints_attr("axes");
  Resize op{
      .axes = axes.empty() ? axis_range(0, x.rank()) : normalize_axes(axes, x.rank()),
      .filter = choice_attr<Resize::Filter>(n, "mode", {"nearest", "linear", "cubic"}),
      .mapping = choice_attr<Resize::Mapping>(
          n, "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
           "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding = choice_attr<Resize::Rounding>(n, "nearest_mode",
                                                {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .fit =
          choice_attr<Resize::Fit>(n, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}),
      .antialias = n.flag("antialias"),
      .exclude_outside = n.flag("exclude_outside"),
      .cubic_a = n.float_attr("cubic_coeff_a", -0.75F),
      .extrapolation = n.float_attr("extrapolation_value", 0.0F),
  };
  // Before opset 13 an input could be left out only by giving an empty tensor.
  const auto given = [&](size_t index) {
    return n.has_input(index) && n.input(index).type().known_size() != 0 ? n.input(index) : Val();
  };
  const Val sizes = given(3);
  const Val scales = given(2);
  const bool scales_may_be_empty = sizes && scales && !scales.type().known_size();
  const bool crops = op.mapping == Resize::Mapping::kCrop;
  require(!crops || given(1), "tf_crop_and_resize needs the input roi");
  return resize(op, x, crops ? given(1) : Val(), scales_may_be_empty ? Val() : scales, sizes);
}

}  // namespace

Family resize_family() { return {kOnnxDomain, {{"Resize", import_resize}, {"Upsample", import_upsample}}}; }

}  // namespace sardonyx::onnx
