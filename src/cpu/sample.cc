// Sampling at points. Each point becomes a few taps, one axis at a time, which then serve all the channels.
// A tap outside the image reads a pixel of zeros, as a weight of zero would not keep out infinities.

#include "ops/sample.h"

#include <algorithm>
#include <cmath>

#include "cpu/kernels/taps.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using Filter = Sample::Filter;
using Outside = Sample::Outside;

constexpr int width_of(Filter filter) {
  return filter == Filter::kNearest ? 1 : filter == Filter::kLinear ? 2 : 4;
}

/// One spatial axis of the image, which has at least one pixel.
template <class T>
class Axis {
 public:
  static constexpr int64_t kOutside = INT64_MIN / 16;  ///< Any sum of offsets with this is negative.

  Axis() = default;
  Axis(const Sample& op, int64_t size, int64_t stride)
      : op_(op), size_(size), stride_(stride), edge_(op.units == Sample::Units::kEdges ? 0.5 : 0) {}

  template <Filter kFilter>
  [[gnu::always_inline]] void locate(T coordinate, int64_t* offsets, T* weights) const {
    T at = in_pixels(coordinate);
    const auto last = static_cast<T>(size_ - 1);
    if (op_.outside == Outside::kReflection && (at < -edge_ || at > last + edge_)) at = reflect(at);
    // Further out than this, nothing changes. NaN comes here too, and lives on in the weights.
    const T held = at > -3 ? std::min(at, last + 3) : -3;
    int64_t first = static_cast<int64_t>(held + 4) - 4;
    first -= static_cast<T>(first) > held;
    const T t = std::isnan(at) ? at : held - static_cast<T>(first);
    if constexpr (kFilter == Filter::kNearest) {
      first += (t > T{0.5}) | ((t == T{0.5}) & first);
      weights[0] = std::isnan(at) ? at : 1;
    } else if constexpr (kFilter == Filter::kLinear) {
      weights[0] = 1 - t;
      weights[1] = t;
    } else {
      --first;
      for (int i = 0; i < 4; ++i) weights[i] = cubic(std::abs(t + static_cast<T>(1 - i)));
    }
    for (int i = 0; i < width_of(kFilter); ++i) offsets[i] = offset(first + i);
  }

 private:
  T in_pixels(T coordinate) const {
    switch (op_.units) {
      case Sample::Units::kEdges: return ((coordinate + 1) * static_cast<T>(size_) - 1) / 2;
      case Sample::Units::kCentres: return (coordinate + 1) / 2 * static_cast<T>(size_ - 1);
      default: return coordinate;
    }
  }

  /// Keys's kernel, with a = -0.75.
  static T cubic(T x) {
    return x <= 1 ? (T{1.25} * x - T{2.25}) * x * x + 1 : ((T{-0.75} * x + T{3.75}) * x - 6) * x + 3;
  }

  T reflect(T at) const {
    const T span = static_cast<T>(size_ - 1) + 2 * edge_;
    if (span == 0) return 0;
    T distance = std::abs(at + edge_);
    if (distance > 2 * span) distance = std::fmod(distance, 2 * span);
    return (distance > span ? 2 * span - distance : distance) - edge_;
  }

  int64_t offset(int64_t index) const {
    const bool inside = static_cast<uint64_t>(index) < static_cast<uint64_t>(size_);
    if (op_.outside == Outside::kZeros) return inside ? index * stride_ : kOutside;
    if (op_.outside == Outside::kReflection && !inside)
      index = static_cast<int64_t>(reflect(static_cast<T>(index)));
    return std::clamp<int64_t>(index, 0, size_ - 1) * stride_;
  }

  Sample op_;
  int64_t size_ = 0;
  int64_t stride_ = 0;
  T edge_ = 0;  // from an outer pixel's centre to where the image is mirrored
};

template <class T>
using ImageAxes = SmallVector<Axis<T>, 3>;

/// kRank is zero for any number of axes.
template <class T, Filter kFilter, size_t kRank>
void make_taps(const ImageAxes<T>& axes, const T* image, const T* zeros, const T* points, int64_t count,
               Tap<T>* taps) {
  constexpr size_t kWidth = width_of(kFilter);
  const size_t rank = kRank != 0 ? kRank : axes.size();
  size_t per_point = 1;
  for (size_t axis = 0; axis < rank; ++axis) per_point *= kWidth;
  for (int64_t point = 0; point < count; ++point) {
    int64_t offsets[8][kWidth];
    T weights[8][kWidth];
#pragma GCC unroll 2
    for (size_t axis = 0; axis < rank; ++axis)
      axes[axis].template locate<kFilter>(*points++, offsets[axis], weights[axis]);
#pragma GCC unroll 4
    for (size_t tap = 0; tap < per_point; ++tap) {
      int64_t offset = offsets[0][tap % kWidth];
      T weight = weights[0][tap % kWidth];
      for (size_t axis = 1, rest = tap / kWidth; axis < rank; ++axis, rest /= kWidth) {
        offset += offsets[axis][rest % kWidth];
        weight *= weights[axis][rest % kWidth];
      }
      *taps++ = {offset < 0 ? zeros : image + offset, weight};
    }
  }
}

template <class T, Filter kFilter>
Step bind_filter(Binding& b) {
  const Operand& x = b.in(0);
  ImageAxes<T> axes;
  int64_t per_point = 1;
  for (int axis = x.rank() - 2; axis > 0; --axis, per_point *= width_of(kFilter)) {
    require(x.dim(axis) > 0, "cannot sample an image without pixels");
    axes.push_back({b.attrs<Sample>(), x.dim(axis), x.size_between(axis + 1, x.rank())});
  }
  const int64_t channels = x.dim(-1);
  const int64_t image_size = x.size / x.dim(0);
  const int64_t total = b.out(0).size / channels;
  const int64_t per_image = total / x.dim(0);
  const int64_t batch = ceil_div(int64_t{512}, per_point);
  const size_t taps_at = b.worker_scratch(static_cast<size_t>(batch * per_point) * sizeof(Tap<T>));
  const size_t zeros_at = b.scratch(static_cast<size_t>(channels) * sizeof(T));
  const auto make = axes.size() == 2 ? make_taps<T, kFilter, 2> : make_taps<T, kFilter, 0>;
  return [=](const Call& call) {
    T* zeros = call.scratch<T>(zeros_at);
    std::fill_n(zeros, channels, 0);
    call.team.for_ranges(
        total, 1 + 8192 / (per_point * (channels + 16)), [&](int64_t begin, int64_t end, int worker) {
          auto* taps = call.worker_scratch<Tap<T>>(worker, taps_at);
          while (begin < end) {
            const int64_t count = std::min({batch, end - begin, per_image - begin % per_image});
            make(axes, call.in<T>(0) + begin / per_image * image_size, zeros,
                 call.in<T>(1) + begin * std::ssize(axes), count, taps);
            blend_taps(taps, per_point, count, channels, false, call.out<T>(0) + begin * channels);
            begin += count;
          }
        });
  };
}

template <class T>
Step bind_typed(Binding& b) {
  switch (b.attrs<Sample>().filter) {
    case Filter::kNearest: return bind_filter<T, Filter::kNearest>(b);
    case Filter::kLinear: return bind_filter<T, Filter::kLinear>(b);
    default: return bind_filter<T, Filter::kCubic>(b);
  }
}

Step bind_sample(Binding& b) {
  return b.in(0).dtype == DType::kFloat32 ? bind_typed<float>(b) : bind_typed<double>(b);
}

}  // namespace

KernelTable sample_kernels() { return {{Sample::def, bind_sample}}; }

}  // namespace sardonyx::cpu
