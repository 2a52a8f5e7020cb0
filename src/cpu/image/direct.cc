#include "cpu/image/direct.h"

#include "cpu/kernels/patches.h"

namespace sardonyx::cpu {
namespace {

// The rows and the depth of one product. Its part of the input fits the L2 cache with two panels.
constexpr int64_t kMostRows = 108;
constexpr int64_t kMostDepth = 512;
constexpr int64_t kMostSegments = 64;
// Patches fit the L1 cache, if that leaves enough rows to reuse the weights.
constexpr int64_t kPatchFloats = 4096;
constexpr int64_t kFewestPatches = 48;
// From this many channels on, a pixel is worth a pointer.
constexpr int64_t kWidePixel = 8;

static_assert(kMostDepth + kRunSlack <= kZeroCount);

/// The size of the fewest equal steps, of at most `most`, that cover `count`.
int64_t even_step(int64_t count, int64_t most, int64_t multiple = 1) {
  return count <= most ? std::max<int64_t>(count, 1) : round_up(ceil_div(count, ceil_div(count, most)), multiple);
}

/// Copies the part of each output's window that lies on one line, which has `room` readable floats.
void copy_windows(const float* line, int64_t room, const Axis& x, int64_t channels, Interval outputs, float* to,
                  int64_t stride) {
  const int64_t length = x.taps * channels;
  Interval quick = x.interior().within(outputs);
  while (quick.size() > 0 && x.start(quick.last - 1) * channels + length + kRunSlack > room) --quick.last;
  if (quick.size() > 0) {
    copy_runs(line + x.start(quick.first) * channels, x.stride * channels, length, quick.size(),
              to + (quick.first - outputs.first) * stride, stride);
  }
  for (const Interval edge : {Interval{outputs.first, quick.first}, Interval{quick.last, outputs.last}}) {
    for (int64_t output = edge.first; output < edge.last; ++output) {
      float* run = to + (output - outputs.first) * stride;
      for (int64_t i = 0, place = x.start(output) * channels; i < length; ++i, ++place)
        run[i] = place >= 0 && place < x.input * channels ? line[place] : 0;
    }
  }
}

}  // namespace

bool Direct::fits_patches(int64_t run_length) { return run_length > 0 && run_length <= kMostDepth; }

Direct::Direct(Binding& binding, const Geometry& largest, const FilterLayout& layout)
    : inputs_(layout.inputs), most_rows_(kMostRows) {
  const Axis& x = largest.x();
  if (layout.kind == FilterLayout::Kind::kPlanarPanels) {
    rows_ = Rows::kPlanarPatches;
  } else if (largest.is_pointwise()) {
    rows_ = Rows::kPointwise;
    return;
  } else if (layout.groups == 1 && inputs_ < kWidePixel && x.dilation == 1 && fits_patches(x.taps * inputs_)) {
    rows_ = Rows::kPatches;
  }
  sources_ = {binding, largest.most_sources()};
  if (rows_ == Rows::kSegments) {
    table_ = {binding, kMostRows * std::min(kMostSegments, largest.taps())};
  } else {
    const int64_t stride = std::min(layout.depth(), kMostDepth) + kRunSlack;
    most_rows_ = std::clamp(kPatchFloats / stride / kTileRows * kTileRows, kFewestPatches, kMostRows);
    patches_ = {binding, most_rows_ * stride};
  }
}

const char* Direct::name() const {
  static constexpr const char* kNames[] = {"pointwise", "direct", "patches", "planar patches"};
  return kNames[static_cast<int>(rows_)];
}

void Direct::operator()(const Call& call, int worker, const Job& job) const {
  const int64_t step = even_step(job.pixels.size(), most_rows_, kTileRows);
  for (int64_t first = job.pixels.first; first < job.pixels.last; first += step)
    multiply(call, worker, job, {first, std::min(first + step, job.pixels.last)});
}

void Direct::multiply(const Call& call, int worker, const Job& job, Interval pixels) const {
  const Geometry& g = job.geometry;
  const int64_t depth = g.taps() * inputs_;
  const int64_t row = pixels.first - job.pixels.first;
  Gemm product{.rows = pixels.size(),
               .columns = job.columns,
               .b = job.weights,
               .c = job.out + row * job.out_stride,
               .c_stride = job.out_stride};
  int64_t done = 0;
  const auto add_step = [&](int64_t segments, int64_t length) {
    product.segments = segments;
    product.depth = length;
    product.b.data = job.weights.data + done * job.weights.row_stride;
    product.accumulate = done > 0;
    done += segments * length;
    if (done == depth) product.finish = job.finish.from(row, 0);
    product.next_b = done < depth ? job.weights.data + done * job.weights.row_stride
                                  : job.weights.from(0, round_up(job.columns, job.weights.row_stride)).data;
    gemm(product);
  };
  if (depth == 0) {
    product.a = kZeros;
    return add_step(1, 0);
  }

  if (rows_ == Rows::kPatches || rows_ == Rows::kPlanarPatches) {
    const int64_t length = g.x().taps * (rows_ == Rows::kPatches ? inputs_ : 1);
    const int64_t count = depth / length;
    const int64_t step = even_step(count, kMostDepth / length);
    product.a = patches_(call, worker);
    product.a_stride = step * length + kRunSlack;
    for (int64_t first = 0; first < count; first += step) {
      const Interval runs{first, std::min(first + step, count)};
      copy_patches(job, pixels, runs, sources_(call, worker), patches_(call, worker), product.a_stride);
      add_step(1, runs.size() * length);
    }
    return;
  }

  const int64_t taps = g.taps();
  const int64_t tap_step = even_step(taps, std::clamp<int64_t>(kMostDepth / inputs_, 1, kMostSegments));
  const int64_t input_step = even_step(inputs_, kMostDepth, 16);
  for (int64_t tap = 0; tap < taps; tap += tap_step) {
    const Interval some{tap, std::min(tap + tap_step, taps)};
    for (int64_t input = 0; input < inputs_; input += input_step) {
      const int64_t channel = job.group * inputs_ + input;
      if (rows_ == Rows::kPointwise) {
        product.a = reinterpret_cast<const float*>(job.input.data) + (pixels.first - job.input.first * g.x().input) * g.channels + channel;
        product.a_stride = g.channels;
      } else {
        point_at_segments(job, pixels, some, channel, sources_(call, worker), table_(call, worker));
        product.a_segments = table_(call, worker);
      }
      add_step(some.size(), std::min(input_step, inputs_ - input));
    }
  }
}

void Direct::point_at_segments(const Job& job, Interval pixels, Interval taps, int64_t channel, SourceLine* room,
                               const float** table) const {
  const Geometry& g = job.geometry;
  const Axis& x = g.x();
  const int64_t segments = taps.size();
  const int64_t step = x.stride * g.channels;
  std::fill_n(table, pixels.size() * segments, kZeros);
  g.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t done) {
    for (const SourceLine& source : g.sources(line, job.input, room)) {
      const Interval own = Interval{source.tap * x.taps, (source.tap + 1) * x.taps}.within(taps);
      for (int64_t tap = own.first; tap < own.last; ++tap) {
        const int64_t across = tap - source.tap * x.taps;
        const Interval inside = x.outputs_inside(across).within(outputs);
        int64_t place = (x.start(inside.first) + across * x.dilation) * g.channels + channel;
        int64_t entry = (done + inside.first - outputs.first) * segments + tap - taps.first;
        for (int64_t i = 0; i < inside.size(); ++i, place += step, entry += segments)
          table[entry] = static_cast<const float*>(source.data) + place;
      }
    }
  });
}

void Direct::copy_patches(const Job& job, Interval pixels, Interval runs, SourceLine* room, float* patches,
                          int64_t stride) const {
  const Geometry& g = job.geometry;
  const Axis& x = g.x();
  const bool planar = rows_ == Rows::kPlanarPatches;
  const int64_t channels = planar ? 1 : inputs_;
  const int64_t length = x.taps * channels;
  const int64_t line_taps = g.line_taps();
  const int64_t image_lines = g.input_lines() / g.batch;
  const int64_t lines_out = g.output_lines() / g.batch;
  const auto* input = reinterpret_cast<const float*>(job.input.data);
  const int64_t input_size = g.input_lines() * g.line_size();

  g.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t done) {
    const std::span<const SourceLine> sources = g.sources(line, job.input, room);
    // Each earlier image has as many planes of lines as it has channels.
    const int64_t skipped = planar ? line / lines_out * image_lines * (inputs_ - 1) : 0;
    int64_t plane = runs.first / line_taps;
    int64_t tap = runs.first % line_taps;
    for (int64_t run = runs.first; run < runs.last; ++run) {
      float* to = patches + done * stride + (run - runs.first) * length;
      const auto source = std::ranges::lower_bound(sources, tap, {}, &SourceLine::tap);
      if (source == sources.end() || source->tap != tap) {
        copy_runs(kZeros, 0, length, outputs.size(), to, stride);
      } else {
        const int64_t start = (source->line + skipped + plane * image_lines) * x.input * channels;
        copy_windows(input + start, input_size - start, x, channels, outputs, to, stride);
      }
      if (++tap == line_taps) {
        tap = 0;
        ++plane;
      }
    }
  });
}

}  // namespace sardonyx::cpu
