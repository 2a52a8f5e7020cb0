#include "cpu/image/resize_axis.h"

#include <algorithm>
#include <cmath>

#include "base/scalar.h"

namespace sardonyx::cpu {
namespace {

/// Maps output places to input coordinates along one axis.
struct Projection {
  Resize::Mapping mapping;
  double input;
  double output;
  double scale;
  bool scale_is_given;  // and so was rounded to a float32
  bool scale_is_ratio;  // of the output's size to the input's
  double region_start = 0;
  double region_end = 1;

  /// place / scale. Nearest-neighbour sampling hangs on whether that comes out whole or half.
  double unscaled(double place) const {
    if (scale_is_ratio) return place * input / output;
    const double quotient = place / scale;
    const double half = std::round(2 * quotient) / 2;
    return scale_is_given && static_cast<float>(quotient) == half && half < 0x1p20 ? half : quotient;
  }

  double operator()(double place) const {
    using enum Resize::Mapping;
    switch (mapping) {
      case kHalfPixel: return unscaled(place + 0.5) - 0.5;
      case kHalfPixelSymmetric: return (input - unscaled(output)) / 2 + unscaled(place + 0.5) - 0.5;
      case kPytorchHalfPixel: return output > 1 ? unscaled(place + 0.5) - 0.5 : 0;
      case kAlignCorners: return output > 1 ? place * (input - 1) / (output - 1) : 0;
      case kAsymmetric: return unscaled(place);
      case kTfHalfPixel: return unscaled(place + 0.5);
      case kCrop: break;
    }
    const double span = (region_end - region_start) * (input - 1);
    return region_start * (input - 1) + (output > 1 ? place * span / (output - 1) : span / 2);
  }

  bool is_identity() const { return scale == 1 && input == output && region_start == 0 && region_end == 1; }
};

double nearest(Resize::Rounding rounding, double x, double scale) {
  switch (rounding) {
    case Resize::Rounding::kHalfDown: return std::ceil(x - 0.5);
    case Resize::Rounding::kHalfUp: return std::floor(x + 0.5);
    case Resize::Rounding::kDown: return std::floor(x);
    case Resize::Rounding::kUp: return std::ceil(x);
    case Resize::Rounding::kByDirection: break;
  }
  return scale < 1 ? std::ceil(x) : std::floor(x);
}

double filter_weight(const Resize& op, double distance) {
  const double x = std::abs(distance);
  if (op.filter == Resize::Filter::kLinear) return std::max(1 - x, 0.0);
  const double a = op.cubic_a;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// Taps outside the input count for its edge, unless they are excluded.
Sample interpolate(const Resize& op, double x, double scale, ResizedAxis& axis) {
  const double squeeze = op.antialias ? std::min(scale, 1.0) : 1.0;
  const double radius = (op.filter == Resize::Filter::kLinear ? 1 : 2) / squeeze;
  // On an input place the other taps have no weight, and must not spread an infinity.
  const bool hits = x == std::floor(x) && squeeze == 1;
  const auto first = static_cast<int64_t>(hits ? x : std::floor(x - radius) + 1);
  const auto last = static_cast<int64_t>(hits ? x : std::ceil(x + radius) - 1);
  const auto held = [&](int64_t place) { return std::clamp<int64_t>(place, 0, axis.input - 1); };
  const Sample sample{held(first), held(last) - held(first) + 1, std::ssize(axis.weights)};
  axis.weights.resize(static_cast<size_t>(sample.weights + sample.count));
  const std::span<double> weights = std::span(axis.weights).last(static_cast<size_t>(sample.count));
  double total = 0;
  for (int64_t place = first; place <= last; ++place) {
    if (op.exclude_outside && place != held(place)) continue;
    const double weight = filter_weight(op, (static_cast<double>(place) - x) * squeeze);
    weights[held(place) - sample.first] += weight;
    total += weight;
  }
  for (double& weight : weights) weight = total != 0 ? weight / total : weight;
  return sample;
}

void sample_axis(const Resize& op, const Projection& project, ResizedAxis& axis) {
  axis.samples.resize(static_cast<size_t>(axis.output));
  for (int64_t place = 0; place < axis.output; ++place) {
    const double x = project(static_cast<double>(place));
    if (op.mapping == Resize::Mapping::kCrop && !(x >= 0 && x <= project.input - 1)) continue;
    if (op.filter == Resize::Filter::kNearest) {
      const double source = std::clamp(nearest(op.rounding, x, project.scale), 0.0, project.input - 1);
      axis.samples[place] = {static_cast<int64_t>(source), 1, 0};
    } else {
      axis.samples[place] = interpolate(op, x, project.scale, axis);
    }
  }
}

}  // namespace

std::vector<ResizedAxis> resized_axes(const Binding& b) {
  const auto& op = b.attrs<Resize>();
  std::vector<ResizedAxis> axes;
  for (int i = 0; i < b.in(0).rank(); ++i) axes.push_back({b.in(0).dim(i), b.out(0).dim(i)});
  const bool given = b.has(2);
  const bool ratio = !given && op.fit == Resize::Fit::kStretch;
  const double shared = given || ratio ? 0 : common_scale(op, b.in(0).shape, b.ints(3));
  const int64_t count = std::ssize(op.axes);
  for (int64_t i = 0; i < count; ++i) {
    ResizedAxis& axis = axes[op.axes[i]];
    Projection project{
        op.mapping, static_cast<double>(axis.input), static_cast<double>(axis.output), shared, given, ratio};
    if (given) project.scale = load_double(*b.in(2).value, i);
    if (ratio) project.scale = project.output / project.input;
    if (op.mapping == Resize::Mapping::kCrop) {
      project.region_start = load_double(*b.in(1).value, i);
      project.region_end = load_double(*b.in(1).value, count + i);
    }
    if (!project.is_identity()) sample_axis(op, project, axis);
  }
  return axes;
}

}  // namespace sardonyx::cpu
