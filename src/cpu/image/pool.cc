#include "ops/pool.h"

#include <cmath>
#include <limits>

#include "base/scalar.h"
#include "cpu/image/counted_taps.h"
#include "cpu/image/stage.h"
#include "cpu/kernels/blend.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

// Of the input, for the outputs made at once: their blended line stays in the L1 cache.
constexpr int64_t kRunBytes = 12 * 1024;
constexpr int64_t kGrainElements = 24 * 1024;

class PoolStage final : public Stage {
 public:
  PoolStage(Binding& b, const Pool& pool)
      : Stage(Geometry::of(pool.window, b.in(0).shape, pool.taps)),
        kind_(pool.kind),
        dtype_(b.in(0).dtype),
        pixel_bytes_(geometry().channels * static_cast<int64_t>(element_size(dtype_))) {
    const Axis& x = geometry().x();
    run_ = std::min(x.output, std::max(kRunBytes / pixel_bytes_, 4 * x.reach()) / x.stride + 1);
    sources_ = {b, geometry().most_sources()};
    pointers_ = {b, std::max(geometry().most_sources(), std::min(x.taps, x.input))};
    blended_ = {b, std::min(x.input, (run_ - 1) * x.stride + x.reach()) * pixel_bytes_};
    b.report("pool");
  }

  void run(const Call& call) const override {
    const Geometry& g = geometry();
    const Lines input = g.whole(call.in(0), dtype_);
    const int64_t grain = ceil_div(kGrainElements, g.channels * (g.most_sources() + 1));
    call.team.for_ranges(g.output_pixels(), grain, [&](int64_t first, int64_t last, int worker) {
      compute(call, worker, input, {first, last - first, 0, g.channels},
              {call.out(0) + first * pixel_bytes_, g.channels});
    });
  }

  /// It makes all the columns, with no gap between pixels.
  void compute(const Call& call, int worker, const Lines& input, const Block& block,
               const Place& place) const override {
    geometry().for_each_line(
        {block.row, block.row + block.rows}, [&](int64_t line, Interval outputs, int64_t done) {
          const std::span<const SourceLine> sources = geometry().sources(line, input, sources_(call, worker));
          const double counted = counted_lines(line, sources);
          std::byte* out = static_cast<std::byte*>(place.data) + done * pixel_bytes_;
          for (int64_t first = outputs.first; first < outputs.last; first += run_, out += run_ * pixel_bytes_)
            pool_run(call, worker, sources, counted, {first, std::min(first + run_, outputs.last)}, out);
        });
  }

 private:
  double counted_lines(int64_t line, std::span<const SourceLine> sources) const {
    if (kind_ == Pool::Kind::kMean) return static_cast<double>(sources.size());
    double count = 1;
    for (size_t i = geometry().axes.size() - 1; kind_ == Pool::Kind::kPaddedMean && i-- > 0;) {
      const Axis& axis = geometry().axes[i];
      count *= counted_taps(kind_, axis, line % axis.output);
      line /= axis.output;
    }
    return count;
  }

  void pool_run(const Call& call, int worker, std::span<const SourceLine> sources, double counted,
                Interval outputs, std::byte* out) const {
    const Axis& x = geometry().x();
    const int64_t channels = geometry().channels;
    const Interval pixels =
        Interval{x.start(outputs.first), x.start(outputs.last - 1) + x.reach()}.within({0, x.input});
    const void** pointers = pointers_(call, worker);
    Blend job{.kind = kind_ == Pool::Kind::kMax ? Blend::Kind::kMax : Blend::Kind::kSum, .dtype = dtype_};

    for (size_t i = 0; i < sources.size(); ++i)
      pointers[i] = static_cast<const std::byte*>(sources[i].data) + pixels.first * pixel_bytes_;
    const auto* line =
        static_cast<const std::byte*>(sources.size() == 1 ? pointers[0] : blended_(call, worker));
    if (sources.size() != 1) {
      job.sources = {pointers, sources.size()};
      job.width = pixels.size() * channels;
      job.out = blended_(call, worker);
      blend(job);
    }

    const Interval interior = x.interior().within(outputs);
    for (int64_t output = outputs.first; output < outputs.last;) {
      const int64_t count = output == interior.first ? std::max<int64_t>(interior.size(), 1) : 1;
      const Interval taps = x.taps_inside(output);
      for (int64_t tap = taps.first; tap < taps.last; ++tap)
        pointers[tap - taps.first] =
            line + (x.start(output) + tap * x.dilation - pixels.first) * pixel_bytes_;
      job.sources = {pointers, static_cast<size_t>(taps.size())};
      job.divisor = counted * counted_taps(kind_, x, output);
      job.width = x.stride == 1 ? count * channels : channels;
      job.repeats = x.stride == 1 ? 1 : count;
      job.source_stride = x.stride * channels;
      job.out = out + (output - outputs.first) * pixel_bytes_;
      blend(job);
      output += count;
    }
  }

  Pool::Kind kind_;
  DType dtype_;
  int64_t pixel_bytes_;
  int64_t run_;
  WorkerArray<SourceLine> sources_;
  WorkerArray<const void*> pointers_;
  WorkerArray<std::byte> blended_;
};

/// A pixel's place in its image, with the spatial axes in reverse.
int64_t column_major(const Geometry& g, int64_t pixel) {
  int64_t place = 0;
  for (size_t i = g.axes.size(); i-- > 0; pixel /= g.axes[i].input)
    place = place * g.axes[i].input + pixel % g.axes[i].input;
  return place;
}

/// The maxima of one output pixel and their places, which are -1 if the window is all padding.
template <class T>
void find_maxima(const Geometry& g, std::span<const SourceLine> sources, int64_t output, bool reversed,
                 T* maxima, int64_t* places) {
  using Limits = std::numeric_limits<T>;
  const Axis& x = g.x();
  const int64_t channels = g.channels;
  const int64_t image_pixels = g.input_lines() / g.batch * x.input;
  std::fill_n(maxima, channels,
              Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest());
  std::fill_n(places, channels, -1);
  const Interval taps = x.taps_inside(output);
  for (const SourceLine& source : sources) {
    for (int64_t tap = taps.first; tap < taps.last; ++tap) {
      const int64_t across = x.start(output) + tap * x.dilation;
      const int64_t pixel = source.line * x.input + across;
      const int64_t within = pixel % image_pixels;
      const int64_t place = (pixel - within) * channels + (reversed ? column_major(g, within) : within);
      const T* values = static_cast<const T*>(source.data) + across * channels;
      for (int64_t c = 0; c < channels; ++c) {
        const bool wins = (places[c] < 0) | (!(values[c] <= maxima[c]) & !std::isnan(maxima[c]));
        maxima[c] = wins ? values[c] : maxima[c];
        places[c] = wins ? place + c * image_pixels : places[c];
      }
    }
  }
}

Step bind_max_pool_with_indices(Binding& b) {
  const auto& pool = b.attrs<Pool>();
  const Geometry g = Geometry::of(pool.window, b.in(0).shape, pool.taps);
  const WorkerArray<SourceLine> room(b, g.most_sources());
  return
      [=, dtype = b.in(0).dtype, reversed = pool.indices == Pool::Indices::kColumnMajor](const Call& call) {
        const Lines input = g.whole(call.in(0), dtype);
        call.team.for_ranges(
            g.output_pixels(), ceil_div(1024, g.channels), [&](int64_t first, int64_t last, int worker) {
              g.for_each_line({first, last}, [&](int64_t line, Interval outputs, int64_t /*done*/) {
                const std::span<const SourceLine> sources = g.sources(line, input, room(call, worker));
                visit_dtype<float, double, int8_t, uint8_t>(dtype, [&]<class T>(std::type_identity<T>) {
                  for (int64_t output = outputs.first; output < outputs.last; ++output) {
                    const int64_t at = (line * g.x().output + output) * g.channels;
                    find_maxima(g, sources, output, reversed, call.out<T>(0) + at, call.out<int64_t>(1) + at);
                  }
                });
              });
            });
      };
}

Step bind_pool(Binding& b) {
  return b.output_count() == 2 ? bind_max_pool_with_indices(b) : step_of(bind_pool_stage(b));
}

}  // namespace

std::shared_ptr<const Stage> bind_pool_stage(Binding& binding) {
  return std::make_shared<const PoolStage>(binding, binding.attrs<Pool>());
}

KernelTable pool_kernels() { return {{Pool::def, bind_pool}}; }

}  // namespace sardonyx::cpu
