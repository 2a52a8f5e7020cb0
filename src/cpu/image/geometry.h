#pragma once

#include "cpu/kernels/sliding.h"
#include "ops/window.h"
#include "runtime/step.h"

namespace sardonyx::cpu {

/// Where an input's lines lie: all of them in order, or the latest few in a ring, which may also hold only
/// some of the channels.
struct Lines {
  const std::byte* data = nullptr;
  int64_t line_bytes = 0;
  Interval channels;
  int64_t ring = 0;              ///< The lines that the ring holds, or zero.
  int64_t first = 0;             ///< The line that went to the start of the ring.
  const float* gates = nullptr;  ///< If set, a factor for each channel of each image.

  const std::byte* at(int64_t line) const {
    return data + (ring == 0 ? line : (line - first) % ring) * line_bytes;
  }
};

/// A window over a batch of images, with all sizes known. Pixels and lines are counted over the whole batch.
struct Geometry {
  int64_t batch = 0;
  int64_t channels = 0;  ///< Of the input.
  SmallVector<Axis, 3> axes;

  /// `input` is channels-last.
  static Geometry of(const Window& window, const Shape& input, std::span<const int64_t> taps);

  const Axis& x() const { return axes.back(); }
  int64_t line_size() const { return x().input * channels; }
  int64_t input_lines() const { return batch * outer(&Axis::input); }
  int64_t output_lines() const { return batch * outer(&Axis::output); }
  int64_t output_pixels() const { return output_lines() * x().output; }
  /// The taps on all axes but the last.
  int64_t line_taps() const { return outer(&Axis::taps); }
  int64_t taps() const { return line_taps() * x().taps; }
  bool is_pointwise() const;
  Lines whole(const std::byte* input, DType dtype = DType::kFloat32) const {
    return {input, line_size() * static_cast<int64_t>(element_size(dtype)), {0, channels}};
  }

  /// A bound on what `sources` gives.
  int64_t most_sources() const;
  /// The input lines that an output line reads, in the order of their taps. `room` holds `most_sources()`.
  std::span<const SourceLine> sources(int64_t output_line, const Lines& input, SourceLine* room) const;

  /// Calls `visit(line, outputs, done)` for each line's part of the pixels, where `done` came before it.
  template <class Visit>
  void for_each_line(Interval pixels, Visit visit) const {
    const int64_t width = x().output;
    int64_t line = pixels.first / width;
    for (int64_t pixel = pixels.first; pixel < pixels.last; ++line) {
      const Interval outputs{pixel - line * width, std::min(width, pixels.last - line * width)};
      visit(line, outputs, pixel - pixels.first);
      pixel += outputs.size();
    }
  }

 private:
  int64_t outer(int64_t Axis::* size) const {
    int64_t product = 1;
    for (size_t i = 0; i + 1 < axes.size(); ++i) product *= axes[i].*size;
    return product;
  }
};

/// A worker's room for an array of T.
template <class T>
class WorkerArray {
 public:
  WorkerArray() = default;
  WorkerArray(Binding& binding, int64_t count)
      : offset_(binding.worker_scratch(static_cast<size_t>(checked_mul(count, sizeof(T))))) {}
  T* operator()(const Call& call, int worker) const { return call.worker_scratch<T>(worker, offset_); }

 private:
  size_t offset_ = 0;
};

/// Part `index` of `parts` nearly equal ones, cut at multiples of `unit`.
inline Interval share_of(int64_t size, int64_t unit, int64_t index, int64_t parts) {
  const int64_t units = ceil_div(size, unit);
  return {units * index / parts * unit, std::min(size, units * (index + 1) / parts * unit)};
}

}  // namespace sardonyx::cpu
