// A task makes one block of the gradient, some output channels by some input channels by all taps, from one
// part of the pixels. It copies or transforms those a chunk at a time into its own cache, and adds their
// outer products.

#include "cpu/training/filter_gradient.h"

#include <array>
#include <optional>

#include "cpu/image/geometry.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/filter_gradient.h"
#include "cpu/kernels/gemm.h"
#include "cpu/training/partial_sums.h"
#include "ops/backward.h"

namespace sardonyx::cpu {
namespace {

struct Sizes {
  explicit Sizes(const Binding& b)
      : geometry(Geometry::of(b.attrs<ConvFilterGradient>().window, b.in(0).shape,
                              std::span(b.out(0).shape).subspan(2))),
        groups(b.attrs<ConvFilterGradient>().groups),
        inputs(b.out(0).dim(1)),
        outputs(b.out(0).dim(0) / groups),
        taps(geometry.taps()) {}

  int64_t weights() const { return groups * outputs * inputs * taps; }
  double flops() const {
    return 2.0 * static_cast<double>(weights()) * static_cast<double>(geometry.output_pixels());
  }

  Geometry geometry;
  int64_t groups;
  int64_t inputs;  // of one group, as is the next
  int64_t outputs;
  int64_t taps;
};

/// A stride for rows of `count` floats: an odd number of cache lines, so that they spread over the cache's
/// sets.
int64_t spread_stride(int64_t count) { return (ceil_div(count, 16) | 1) * 16; }

class BlockedGradient {
 public:
  BlockedGradient(Binding& b, const Sizes& sizes)
      : s_(sizes),
        winograd_(suits_winograd()),
        points_(winograd_ ? kGradientPoints : 1),
        outputs_(std::min<int64_t>(s_.outputs, winograd_ ? 64 : 128)),
        inputs_(std::min(s_.inputs, winograd_ ? 64 : std::max<int64_t>(16, 288 / s_.taps / 16 * 16))),
        blocks_(s_.groups * ceil_div(s_.outputs, outputs_) * ceil_div(s_.inputs, inputs_)),
        items_(winograd_ ? s_.geometry.batch * tiles(0) * tiles(1) : s_.geometry.output_pixels()),
        chunk_(winograd_ ? (items_ <= 64 ? 64 : 32) : 128),
        rows_(round_up(outputs_, kTileRows)),
        columns_(round_up(winograd_ ? inputs_ : inputs_ * s_.taps, vector_width())),
        a_stride_(spread_stride(rows_)),
        b_stride_(spread_stride(columns_)),
        a_(b, points_ * a_point()),
        b_(b, points_ * b_point()),
        c_(b, points_ * c_point() + columns_ * (winograd_ ? s_.taps : 0)),
        sources_(b, s_.geometry.most_sources()) {
    constexpr int64_t kWantedTasks = 32;
    const int64_t parts = std::min(kWantedTasks / blocks_, items_ / (3 * chunk_));
    if (parts > 1) parts_.emplace(b, items_, parts / 2 * 2, s_.weights());
    b.report(winograd_ ? "Winograd F(3x3,4x4)" : "direct", s_.flops());
  }

  void operator()(const Call& call) const {
    call.team.for_each((parts_ ? parts_->parts() : 1) * blocks_, [&](int64_t task, int worker) {
      const int64_t part = task / blocks_;
      const Interval items =
          parts_ ? Interval{parts_->first_item(part), parts_->first_item(part + 1)} : Interval{0, items_};
      run_block(call, worker, block_at(task % blocks_), items,
                parts_ ? parts_->part(call, part) : call.out<float>(0));
    });
    if (parts_) parts_->add_up(call, 0, s_.weights(), call.out<float>(0));
  }

 private:
  /// Channels, counted over all groups.
  struct Block {
    Interval outputs;
    Interval inputs;
  };

  int64_t tiles(size_t axis) const { return ceil_div(s_.geometry.axes[axis].output, kGradientTile); }
  int64_t a_point() const { return spread_stride(chunk_ * a_stride_); }
  int64_t b_point() const { return spread_stride(chunk_ * b_stride_); }
  int64_t c_point() const { return spread_stride(rows_ * columns_); }

  bool suits_winograd() const {
    const auto& axes = s_.geometry.axes;
    const auto is_plain = [](const Axis& axis) {
      return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    if (axes.size() != 2 || !is_plain(axes[0]) || !is_plain(axes[1])) return false;
    // Turning the sums back into taps costs about as much as this many more tiles.
    constexpr int64_t kFixedCost = 8;
    const int64_t products = (s_.geometry.batch * tiles(0) * tiles(1) + kFixedCost) * kGradientPoints;
    return s_.inputs % 16 == 0 && s_.outputs % 16 == 0 &&
           products * 4 < s_.geometry.output_pixels() * s_.taps * 3;
  }

  Block block_at(int64_t index) const {
    const int64_t across = ceil_div(s_.inputs, inputs_);
    const int64_t group = index / (blocks_ / s_.groups);
    const int64_t output = index % (blocks_ / s_.groups) / across * outputs_;
    const int64_t input = index % across * inputs_;
    return {{group * s_.outputs + output, group * s_.outputs + std::min(output + outputs_, s_.outputs)},
            {group * s_.inputs + input, group * s_.inputs + std::min(input + inputs_, s_.inputs)}};
  }

  void run_block(const Call& call, int worker, const Block& block, Interval items, float* result) const {
    float* a = a_(call, worker);
    float* b = b_(call, worker);
    float* c = c_(call, worker);
    const int64_t inputs = block.inputs.size();
    const int64_t chunks = std::max<int64_t>(1, ceil_div(items.size(), chunk_));
    // With one chunk no sum has to wait for another, so a few rows at a time are finished while they are in
    // cache.
    const int64_t band = chunks == 1 ? kTileRows : rows_;
    for (int64_t index = 0; index < chunks; ++index) {
      const Interval share = share_of(items.size(), 1, index, chunks);
      const Interval chunk{items.first + share.first, items.first + share.last};
      if (winograd_) {
        transform_tiles(call, block, chunk, a, b);
      } else {
        copy_pixels(call, worker, block, chunk, a, b);
      }
      for (int64_t row = 0; row < block.outputs.size(); row += band) {
        const int64_t rows = std::min(band, block.outputs.size() - row);
        const int64_t point_stride = spread_stride(band * columns_);
        for (int64_t point = 0; point < points_; ++point) {
          // The spare rows and columns hold what they may, and their sums are never read.
          add_outer_products({round_up(rows, kTileRows),
                              round_up(winograd_ ? inputs : inputs * s_.taps, vector_width()), chunk.size(),
                              a + point * a_point() + row, a_stride_, b + point * b_point(), b_stride_,
                              c + point * point_stride, columns_, index > 0});
        }
        if (index + 1 < chunks) continue;
        float* to =
            result + ((block.outputs.first + row) * s_.inputs + block.inputs.first % s_.inputs) * s_.taps;
        write_rows(c, point_stride, rows, inputs, to);
      }
    }
  }

  /// From sums that go by tap and then by input, or by point, to the weights' own layout.
  void write_rows(float* sums, int64_t point_stride, int64_t rows, int64_t inputs, float* to) const {
    constexpr int64_t kBytes = sizeof(float);
    const CopyBlock transposed{
        kBytes, {inputs, kBytes, s_.taps * kBytes}, {s_.taps, inputs * kBytes, kBytes}};
    const BlockCopier copy = block_copier(transposed);
    for (int64_t row = 0; row < rows; ++row, to += s_.inputs * s_.taps) {
      float* taps = sums + (winograd_ ? points_ * point_stride : row * columns_);
      if (winograd_) transform_to_taps(sums + row * columns_, point_stride, inputs, taps);
      if (s_.taps == 1) {
        std::copy_n(taps, inputs, to);
      } else {
        copy(transposed, reinterpret_cast<const std::byte*>(taps), reinterpret_cast<std::byte*>(to));
      }
    }
  }

  void copy_pixels(const Call& call, int worker, const Block& block, Interval pixels, float* a,
                   float* b) const {
    const Geometry& g = s_.geometry;
    const Axis& x = g.x();
    const int64_t inputs = block.inputs.size();
    const bool taps_adjoin = inputs == g.channels && x.dilation == 1;
    g.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t done) {
      const auto sources = g.sources(line, {}, sources_(call, worker));
      for (int64_t output = outputs.first; output < outputs.last; ++output, ++done) {
        const float* dy = call.in<float>(1) + (line * x.output + output) * s_.groups * s_.outputs;
        std::copy_n(dy + block.outputs.first, block.outputs.size(), a + done * a_stride_);
        float* patch = b + done * b_stride_;
        const Interval taps = x.taps_inside(output);
        if (std::ssize(sources) * taps.size() < s_.taps) std::fill_n(patch, s_.taps * inputs, 0.0F);
        const int64_t run = taps_adjoin ? taps.size() : 1;
        for (const SourceLine& source : sources) {
          for (int64_t tap = taps.first; tap < taps.last; tap += run) {
            const int64_t pixel = source.line * x.input + x.start(output) + tap * x.dilation;
            std::copy_n(call.in<float>(0) + pixel * g.channels + block.inputs.first, run * inputs,
                        patch + (source.tap * x.taps + tap) * inputs);
          }
        }
      }
    });
  }

  /// Points at a square of pixels from (top, left) on, or at zeros outside the image.
  template <int64_t kSide>
  static std::array<const float*, kSide * kSide> square(const float* image, int64_t height, int64_t width,
                                                        int64_t channels, int64_t top, int64_t left) {
    std::array<const float*, kSide * kSide> pixels{};
    for (int64_t y = top, i = 0; y < top + kSide; ++y) {
      for (int64_t x = left; x < left + kSide; ++x) {
        pixels[i++] =
            y >= 0 && y < height && x >= 0 && x < width ? image + (y * width + x) * channels : kZeros;
      }
    }
    return pixels;
  }

  void transform_tiles(const Call& call, const Block& block, Interval chunk, float* a, float* b) const {
    const Axis& down = s_.geometry.axes[0];
    const Axis& across = s_.geometry.axes[1];
    const int64_t inputs = s_.geometry.channels;
    const int64_t outputs = s_.groups * s_.outputs;
    for (int64_t tile = chunk.first; tile < chunk.last; ++tile, a += a_stride_, b += b_stride_) {
      const int64_t image = tile / (tiles(0) * tiles(1));
      const int64_t top = tile / tiles(1) % tiles(0) * kGradientTile;
      const int64_t left = tile % tiles(1) * kGradientTile;
      const float* dy =
          call.in<float>(1) + image * down.output * across.output * outputs + block.outputs.first;
      const float* x = call.in<float>(0) + image * down.input * across.input * inputs + block.inputs.first;
      transform_gradient_tile(
          square<kGradientTile>(dy, down.output, across.output, outputs, top, left).data(),
          block.outputs.size(), a, a_point());
      transform_patch(
          square<kGradientPatch>(x, down.input, across.input, inputs, down.start(top), across.start(left))
              .data(),
          block.inputs.size(), b, b_point());
    }
  }

  Sizes s_;
  bool winograd_;
  int64_t points_;
  int64_t outputs_;  // of a block, as is the next
  int64_t inputs_;
  int64_t blocks_;
  int64_t items_;  // pixels or tiles
  int64_t chunk_;
  int64_t rows_;
  int64_t columns_;
  int64_t a_stride_;
  int64_t b_stride_;
  WorkerArray<float> a_;
  WorkerArray<float> b_;
  WorkerArray<float> c_;
  WorkerArray<SourceLine> sources_;
  std::optional<PartialSums<float>> parts_;
};

/// Tap by tap, with no copies: for depthwise convolutions, whose channels are the vector's lanes, and for
/// doubles.
template <class T>
class TapGradient {
 public:
  TapGradient(Binding& b, const Sizes& sizes)
      : s_(sizes),
        sums_(b, s_.geometry.output_lines(), parts_for(b.in(1).size), s_.weights()),
        total_(b.scratch(b.out(0).byte_size())),
        sources_(b, s_.geometry.most_sources()) {
    b.report("tap by tap", s_.flops());
  }

  void operator()(const Call& call) const {
    call.team.for_each(sums_.parts(), [&](int64_t part, int worker) {
      std::fill_n(sums_.part(call, part), s_.weights(), T{0});
      for (int64_t line = sums_.first_item(part); line < sums_.first_item(part + 1); ++line) {
        add_line(call, worker, line, sums_.part(call, part));
      }
    });
    T* total = call.scratch<T>(total_);
    sums_.add_up(call, 0, s_.weights(), total);
    const int64_t pairs = s_.weights() / s_.taps;
    for (int64_t i = 0; i < s_.weights(); ++i) call.out<T>(0)[i] = total[i % s_.taps * pairs + i / s_.taps];
  }

 private:
  /// The sums are [tap, output, input].
  void add_line(const Call& call, int worker, int64_t line, T* sums) const {
    const TrainingLoops<T>& loops = training_loops<T>();
    const Axis& x = s_.geometry.x();
    const int64_t channels = s_.geometry.channels;
    const int64_t outputs = s_.groups * s_.outputs;
    for (const SourceLine& source : s_.geometry.sources(line, {}, sources_(call, worker))) {
      for (int64_t tap = 0; tap < x.taps; ++tap) {
        const Interval met = x.outputs_inside(tap).within({0, x.output});
        if (met.size() == 0) continue;
        const T* in =
            call.in<T>(0) + (source.line * x.input + x.start(met.first) + tap * x.dilation) * channels;
        const T* dy = call.in<T>(1) + (line * x.output + met.first) * outputs;
        T* own = sums + (source.tap * x.taps + tap) * outputs * s_.inputs;
        if (s_.inputs == 1 && s_.outputs == 1) {
          loops.add_products(in, x.stride * channels, dy, outputs, met.size(), outputs, own);
          continue;
        }
        for (int64_t i = 0; i < met.size() * outputs; ++i) {
          const T* pixel = in + i / outputs * x.stride * channels;
          loops.add_scaled(pixel + i % outputs / s_.outputs * s_.inputs, dy[i], s_.inputs,
                           own + i % outputs * s_.inputs);
        }
      }
    }
  }

  Sizes s_;
  PartialSums<T> sums_;
  size_t total_;
  WorkerArray<SourceLine> sources_;
};

}  // namespace

Step bind_filter_gradient(Binding& b) {
  const Sizes sizes(b);
  const bool is_depthwise = sizes.inputs == 1 && sizes.outputs == 1;
  if (b.in(0).dtype == DType::kFloat32 && !is_depthwise) return BlockedGradient(b, sizes);
  return bind_for_floats(b.in(0), [&]<class T>(T) { return TapGradient<T>(b, sizes); });
}

}  // namespace sardonyx::cpu
