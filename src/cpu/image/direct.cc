#include "cpu/image/direct.h"

#include "cpu/kernels/sparse_gemm.h"
#include "cpu/kernels/thin_gemm.h"

namespace sardonyx::cpu {
namespace {

// The rows of one product. At kMostDepth, its part of the input fits the L2 cache with two panels.
constexpr int64_t kMostRows = 114;

constexpr int64_t kMostSegments = 64;
// From this many channels on, a pixel is worth a pointer.
constexpr int64_t kWidePixel = 8;

/// The size of the fewest equal steps, of at most `most`, that cover `count`.
int64_t even_step(int64_t count, int64_t most, int64_t multiple = 1) {
  return count <= most ? std::max<int64_t>(count, 1)
                       : round_up(ceil_div(count, ceil_div(count, most)), multiple);
}

/// Copies the floats at `places` of a line of `size`, with zeros for those outside it.
void copy_padded(const float* line, int64_t size, Interval places, float* to) {
  const Interval inside = Interval{0, size}.within(places);
  to = std::fill_n(to, inside.first - places.first, 0.0F);
  if (inside.size() > 0) to = std::copy_n(line + inside.first, inside.size(), to);
  std::fill_n(to, places.last - inside.last, 0.0F);
}

}  // namespace

bool Direct::fits_patches(const Axis& x, int64_t channels) {
  return x.dilation == 1 && x.stride <= x.taps && channels > 0 && x.taps <= kMostDepth / channels;
}

Direct::Direct(Binding& binding, const Geometry& largest, const FilterLayout& layout)
    : inputs_(layout.inputs), spare_rows_(layout.spare_rows), is_thin_(layout.outputs <= kThinColumns) {
  static_assert(kMostDepth <= kZeroCount && kMostDepth <= kThinDepth);
  if (layout.kind == FilterLayout::Kind::kPlanarPanels) {
    rows_ = Rows::kPlanarPatches;
  } else if (largest.is_pointwise()) {
    rows_ = Rows::kPointwise;
    if (layout.outputs <= kMostGatedOutputs)
      gated_ = {binding, packed_size(std::min(inputs_, kMostDepth), layout.outputs)};
    return;
  } else if (layout.groups == 1 && inputs_ < kWidePixel && fits_patches(largest.x(), inputs_)) {
    rows_ = Rows::kPatches;
  }
  sources_ = {binding, largest.most_sources()};
  table_ = {binding, kMostRows * std::min(kMostSegments, largest.taps())};
  if (rows_ == Rows::kSegments) return;
  patches_ = {binding, kMostRows * std::min(layout.depth(), kMostDepth)};
  offsets_ = {binding, kMostDepth};
}

const char* Direct::name() const {
  static constexpr const char* kNames[] = {"pointwise", "direct", "patches", "planar patches"};
  return kNames[static_cast<int>(rows_)];
}

void Direct::operator()(const Call& call, int worker, const Job& job) const {
  const int64_t step = even_step(job.pixels.size(), kMostRows, kTileRows);
  for (int64_t first = job.pixels.first; first < job.pixels.last; first += step)
    multiply(call, worker, job, {first, std::min(first + step, job.pixels.last)});
}

void Direct::multiply(const Call& call, int worker, const Job& job, Interval pixels) const {
  const Geometry& g = job.geometry;
  const int64_t depth = g.taps() * (inputs_ + spare_rows_);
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
    if (job.input.gates != nullptr)
      product.b = gated_weights(call, worker, job, pixels, {done, done + length});
    product.accumulate = done > 0;
    done += segments * length;
    if (spare_rows_ > 0 && done % (inputs_ + spare_rows_) == inputs_) done += spare_rows_;
    if (done == depth) product.finish = job.finish.from(row, 0);
    product.next_b = done < depth ? job.weights.data + done * job.weights.row_stride
                                  : job.weights.from(0, round_up(job.columns, job.weights.row_stride)).data;
    if (is_thin_) return thin_gemm(product);
    job.finite_weights&& job.input.gates == nullptr ? gemm_skipping_zeros(product) : gemm(product);
  };
  if (depth == 0) {
    product.a = kZeros;
    return add_step(1, 0);
  }

  if (rows_ == Rows::kPatches || rows_ == Rows::kPlanarPatches) {
    const int64_t length = g.x().taps * (rows_ == Rows::kPatches ? inputs_ : 1);
    const int64_t count = depth / length;
    const int64_t step = even_step(count, kMostDepth / length);
    product.a_segments = table_(call, worker);
    product.a_offsets = offsets_(call, worker);
    for (int64_t first = 0; first < count; first += step) {
      const Interval runs{first, std::min(first + step, count)};
      lay_out_patches(call, worker, job, pixels, runs);
      add_step(1, runs.size() * length);
    }
    return;
  }

  const int64_t taps = g.taps();
  const int64_t tap_step =
      spare_rows_ > 0 ? 1 : even_step(taps, std::clamp<int64_t>(kMostDepth / inputs_, 1, kMostSegments));
  const int64_t input_step = even_step(inputs_, kMostDepth, 16);
  for (int64_t tap = 0; tap < taps; tap += tap_step) {
    const Interval some{tap, std::min(tap + tap_step, taps)};
    for (int64_t input = 0; input < inputs_; input += input_step) {
      const int64_t channel = job.group * inputs_ + input;
      if (rows_ == Rows::kPointwise) {
        product.a = reinterpret_cast<const float*>(job.input.data) +
                    (pixels.first - job.input.first * g.x().input) * g.channels + channel;
        product.a_stride = g.channels;
      } else {
        point_at_segments(job, pixels, some, channel, sources_(call, worker), table_(call, worker));
        product.a_segments = table_(call, worker);
      }
      add_step(some.size(), std::min(input_step, inputs_ - input));
    }
  }
}

// Few outputs have far fewer weights than there are inputs to scale. The pixels are of one image.
Panels Direct::gated_weights(const Call& call, int worker, const Job& job, Interval pixels,
                             Interval inputs) const {
  const float* gates =
      job.input.gates + pixels.first / (job.geometry.output_pixels() / job.geometry.batch) * inputs_;
  const int64_t width = job.weights.row_stride;
  float* __restrict to = gated_(call, worker);
  for (int64_t column = 0; column < job.columns; column += width) {
    const float* __restrict from = job.weights.from(inputs.first, column).data;
    for (int64_t input = inputs.first; input < inputs.last; ++input) {
      const float gate = gates[input];
      for (int64_t i = 0; i < width; ++i) *to++ = *from++ * gate;
    }
  }
  return Panels::packed(gated_(call, worker), inputs.size());
}

void Direct::point_at_segments(const Job& job, Interval pixels, Interval taps, int64_t channel,
                               SourceLine* room, const float** table) const {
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

// A run is the part of a window that lies on one input line, or in planar input on one line of one channel.
// Each run has a strip of the buffer, which holds its input for one output line after another.
void Direct::lay_out_patches(const Call& call, int worker, const Job& job, Interval pixels,
                             Interval runs) const {
  const Geometry& g = job.geometry;
  const Axis& x = g.x();
  const bool planar = rows_ == Rows::kPlanarPatches;
  const int64_t channels = planar ? 1 : inputs_;
  const int64_t line_taps = g.line_taps();
  const int64_t lines = (pixels.last - 1) / x.output - pixels.first / x.output + 1;
  const int64_t strip_size = (pixels.size() * x.stride + lines * (x.taps - x.stride)) * channels;
  int32_t* offset = offsets_(call, worker);
  for (int64_t run = 0; run < runs.size(); ++run) {
    for (int64_t i = 0; i < x.taps * channels; ++i) *offset++ = static_cast<int32_t>(run * strip_size + i);
  }

  const int64_t plane_lines = g.input_lines() / g.batch;
  const float** row = table_(call, worker);
  float* start = patches_(call, worker);
  g.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t /*done*/) {
    for (int64_t i = 0; i < outputs.size(); ++i) *row++ = start + i * x.stride * channels;
    const Interval places{x.start(outputs.first) * channels, (x.start(outputs.last - 1) + x.taps) * channels};
    const std::span<const SourceLine> sources = g.sources(line, job.input, sources_(call, worker));
    // The lines of earlier images count once for each channel.
    const int64_t skipped = planar ? line / (g.output_lines() / g.batch) * (inputs_ - 1) : 0;
    int64_t plane = skipped + runs.first / line_taps;
    int64_t tap = runs.first % line_taps;
    for (int64_t run = 0; run < runs.size(); ++run) {
      const auto source = std::ranges::lower_bound(sources, tap, {}, &SourceLine::tap);
      const int64_t size = source != sources.end() && source->tap == tap ? x.input * channels : 0;
      const int64_t first = size > 0 ? (source->line + plane * plane_lines) * size : 0;
      copy_padded(reinterpret_cast<const float*>(job.input.data) + first, size, places,
                  start + run * strip_size);
      if (++tap < line_taps) continue;
      tap = 0;
      ++plane;
    }
    start += places.size();
  });
}

}  // namespace sardonyx::cpu
