#include "ops/resize.h"

#include <algorithm>
#include <utility>

#include "base/scalar.h"
#include "cpu/image/resize_axis.h"
#include "cuda/ops/operator.h"

namespace sardonyx::cuda {
namespace {

constexpr size_t kMostResizedAxes = 3;

Step bind_resize(const Site& site) {
  const auto& op = site.binding.attrs<Resize>();
  const Operand& x = site.in(0);
  const Shape& shape = site.binding.bare_out().shape;
  const Shape output_strides = dense_strides(shape);
  const std::vector<cpu::ResizedAxis> axes = cpu::resized_axes(site.binding);
  Shape kept = dense_strides(x.shape);
  Shape strides;
  Shape sizes;
  Shape inner_sizes;
  Shape first_samples;
  std::vector<int64_t> samples;
  std::vector<double> weights;
  int64_t run = site.result.size();
  for (size_t a = 0; a < axes.size(); ++a) {
    if (axes[a].samples.empty()) continue;
    strides.push_back(std::exchange(kept[a], 0));
    sizes.push_back(shape[a]);
    inner_sizes.push_back(run = output_strides[a]);
    first_samples.push_back(std::ssize(samples) / 3);
    for (const cpu::Sample& sample : axes[a].samples) {
      samples.insert(samples.end(), {sample.first, sample.count, std::ssize(weights)});
      for (int64_t tap = 0; tap < sample.count; ++tap) weights.push_back(axes[a].weight(sample, tap));
    }
  }

  ensure(sizes.size() <= kMostResizedAxes, "an axis with a scale of one stays as it is");

  Source k = site.source("resize");
  k.type("T", x.dtype);
  k.constant("AXES", std::ssize(sizes));
  k.constant("NEAREST", op.filter == Resize::Filter::kNearest ? 1 : 0);
  for (Shape* list : {&strides, &sizes, &inner_sizes, &first_samples}) list->resize(kMostResizedAxes, 0);
  k.pointer("x", x.dtype, Place::input(0));
  k.table("samples", Tensor::of({std::ssize(samples)}, samples));
  k.table("weights", Tensor::of({std::ssize(weights)}, weights));
  k.walk("kept", {shape, kept});
  k.numbers("strides", strides);
  k.divisors("sizes", sizes);
  k.divisors("inner_sizes", inner_sizes);
  k.numbers("first_samples", first_samples);
  k.real("extrapolation", op.extrapolation);
  const int width = site.result.width(run, x.dtype);
  site.result.add_to(k, width);
  return k.over(site.result.size() / width);
}

/// Most models name every axis, and give the batch and the channels a scale of one or their own size.
bool resizes_few_axes(const Node& node) {
  const auto& op = node.op.attrs<Resize>();
  const auto stays = [&](int axis) {
    const Dim& size = node.input(0)->type.dim(axis);
    if (op.mapping == Resize::Mapping::kCrop || op.mapping == Resize::Mapping::kTfHalfPixel ||
        op.fit != Resize::Fit::kStretch)
      return false;
    const auto place = std::ranges::find(op.axes, axis) - op.axes.begin();
    if (const Var* scales = node.input(2))
      return scales->constant != nullptr && load_double(scales->constant->tensor(), place) == 1;
    return node.input(3)->contents && (*node.input(3)->contents)[place] == size;
  };
  return op.axes.size() - std::ranges::count_if(op.axes, stays) <= kMostResizedAxes;
}

}  // namespace

Operators resize_operators() { return {{&Resize::def, bind_resize, resizes_few_axes}}; }

}  // namespace sardonyx::cuda
