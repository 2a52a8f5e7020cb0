#include "ops/resize.h"

#include <algorithm>
#include <cmath>

#include "base/scalar.h"
#include "ir/infer.h"
#include "ops/gradients/rules.h"

namespace sardonyx {
namespace {

int64_t whole_size(double size) {
  require(size < 0x1p62, "a resized axis would have the size {}", size);
  return static_cast<int64_t>(size);
}

Dim scaled(const Dim& size, double scale) {
  require(scale > 0, "scales must be positive, not {}", scale);
  if (scale == std::floor(scale)) return size * whole_size(scale);
  if (!size.known()) return Dim::unknown();
  // The product is rounded to a float32, as the scale was, so that 10 * 0.7 is 7.
  return whole_size(static_cast<float>(static_cast<double>(size.value()) * scale));
}

Dims sizes_from_scales(const Infer& s, const Axes& axes) {
  require(is_float(s.in(2).dtype), "scales must be floats, not {}", s.in(2).dtype);
  const Tensor* scales = s.value(2);
  Dims sizes;
  for (int64_t i = 0; i < std::ssize(axes); ++i)
    sizes.push_back(scales != nullptr ? scaled(s.in(0).dim(axes[i]), load_double(*scales, i))
                                      : Dim::unknown());
  return sizes;
}

Dims fitted_sizes(const Infer& s, const Resize& op) {
  const Dims& input = s.in(0).dims;
  Dims sizes = s.ints(3).value_or(Dims());
  while (sizes.size() < op.axes.size()) sizes.push_back(Dim::unknown());
  if (op.fit == Resize::Fit::kStretch) {
    for (Dim& size : sizes) size = size.known() || size.provably_nonnegative() ? size : Dim::unknown();
  } else if (all_known(sizes) && all_known(input)) {
    const double scale = common_scale(op, to_shape(input), to_shape(sizes));
    for (size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = whole_size(scale * static_cast<double>(input[op.axes[i]].value()) + 0.5);
  } else {
    std::ranges::generate(sizes, [] { return Dim::unknown(); });
  }
  return sizes;
}

void infer_resize(Infer& s) {
  const auto& op = s.attrs<Resize>();
  Type type = s.in(0);
  require(op.filter == Resize::Filter::kNearest || is_float(type.dtype),
          "cannot interpolate elements of type {}", type.dtype);
  require(s.has(2) != s.has(3), "expected either scales or sizes");
  const auto expect_count = [&](size_t input, int64_t count, const char* what) {
    require(s.in(input).known_size().value_or(count) == count, "expected {} {}, got {}", count, what,
            s.in(input));
  };
  expect_count(s.has(2) ? 2 : 3, std::ssize(op.axes), s.has(2) ? "scales" : "sizes");
  if (op.mapping == Resize::Mapping::kCrop) expect_count(1, 2 * std::ssize(op.axes), "bounds in roi");

  const Dims sizes = s.has(2) ? sizes_from_scales(s, op.axes) : fitted_sizes(s, op);
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(type.dim(op.axes[i]) != 0 || may_equal(sizes[i], 0), "cannot resize an empty axis to {}",
            sizes[i]);
    type.dims[op.axes[i]] = sizes[i];
  }
  s.add(std::move(type));
}

}  // namespace

const OpDef Resize::def = {
    .name = "Resize", .infer = infer_resize, .gradient = resize_gradient, .shape_inputs = inputs_at(1, 2, 3)};

std::string Resize::describe() const {
  static constexpr std::string_view kNames[] = {"nearest", "linear", "cubic"};
  return text("{} axes={}", kNames[static_cast<int>(filter)], axes);
}

double common_scale(const Resize& op, const Shape& input, const Shape& sizes) {
  std::optional<double> common;
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(sizes[i] >= 0, "sizes must not be negative, got {}", sizes);
    if (input[op.axes[i]] == 0) continue;
    const double scale = static_cast<double>(sizes[i]) / static_cast<double>(input[op.axes[i]]);
    if (!common || (scale < *common) == (op.fit == Resize::Fit::kNotLarger)) common = scale;
  }
  return common.value_or(1);
}

}  // namespace sardonyx
