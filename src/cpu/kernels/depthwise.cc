#include "cpu/kernels/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using namespace tile;

// The three ways for lanes to get input `i` of their groups from a pixel.

struct OwnChannel {
  using Tag = Floats;
  OwnChannel(const LaneGroups& /*groups*/, int64_t channel) : first(channel) {}
  static int64_t inputs(const LaneGroups& /*groups*/) { return 1; }
  Vector operator()(const float* at, int64_t /*i*/) const { return hn::LoadU(Tag(), at); }
  int64_t first;
};

template <class D>
struct OneGroup {
  using Tag = D;
  OneGroup(const LaneGroups& groups, int64_t channel) : first(channel / groups.outputs * groups.inputs) {}
  static int64_t inputs(const LaneGroups& groups) { return groups.inputs; }
  hn::Vec<D> operator()(const float* at, int64_t i) const { return hn::Set(Tag(), at[i]); }
  int64_t first;
};

struct SeveralGroups {
  using Tag = Floats;
  using Places = hn::RebindToSigned<Floats>;
  SeveralGroups(const LaneGroups& groups, int64_t channel)
      : first(std::min(channel / groups.outputs * groups.inputs, groups.groups * groups.inputs - kLanes)) {
    auto place = static_cast<int32_t>(channel / groups.outputs * groups.inputs - first);
    int64_t member = channel % groups.outputs;
    for (int32_t& lane : places) {
      lane = place;
      if (++member < groups.outputs) continue;
      member = 0;
      place += static_cast<int32_t>(groups.inputs);
    }
  }
  static int64_t inputs(const LaneGroups& groups) { return groups.inputs; }
  Vector operator()(const float* at, int64_t i) const {
    const auto from = hn::Add(hn::LoadU(Places(), places), hn::Set(Places(), static_cast<int32_t>(i)));
    return hn::TableLookupLanes(hn::LoadU(Tag(), at), hn::IndicesFromVec(Tag(), from));
  }
  int64_t first;
  int32_t places[kLanes];
};

// Neighbouring outputs share inputs, so each input is loaded once and goes into up to kTaps sums. Every
// window meets the line, so only the first and last kTaps - 1 inputs can be padding.
template <int kTaps, int kStride, int kPixels, class Fetch, class V>
HWY_INLINE void add_dense_taps(const Fetch& fetch, int64_t input, const float* line, int64_t offset,
                               int64_t step, Interval inside, const float* weights, V (&sums)[kPixels]) {
  const typename Fetch::Tag d;
  V taps[kTaps];
  SARDONYX_UNROLLED for (int k = 0; k < kTaps; ++k) taps[k] = hn::LoadU(d, weights + k * hn::MaxLanes(d));
  constexpr int kLastStart = (kPixels - 1) * kStride;
  SARDONYX_UNROLLED for (int j = 0; j < kLastStart + kTaps; ++j, offset += step) {
    if ((j < kTaps - 1 && j < inside.first) || (j > kLastStart && j >= inside.last)) continue;
    const V value = fetch(line + offset, input);
    SARDONYX_UNROLLED for (int p = 0; p < kPixels; ++p) {
      const int k = j - p * kStride;
      if (k >= 0 && k < kTaps) sums[p] = hn::MulAdd(value, taps[k], sums[p]);
    }
  }
}

template <int kPixels, class Fetch, class V>
HWY_INLINE void add_any_taps(const Fetch& fetch, int64_t input, const float* line, int64_t start,
                             int64_t step, const Axis& x, const float* weights, V (&sums)[kPixels]) {
  const typename Fetch::Tag d;
  for (int64_t k = 0; k < x.taps; ++k, start += x.dilation) {
    const V tap = hn::LoadU(d, weights + k * hn::MaxLanes(d));
    int64_t place = start;
    SARDONYX_UNROLLED for (int p = 0; p < kPixels; ++p, place += x.stride) {
      if (static_cast<uint64_t>(place) >= static_cast<uint64_t>(x.input)) continue;
      sums[p] = hn::MulAdd(fetch(line + place * step + fetch.first, input), tap, sums[p]);
    }
  }
}

/// kPixels outputs from `first` on, for all the channels. A kTaps of zero takes any window.
template <class Fetch, int kTaps, int kStride, int kPixels>
HWY_NOINLINE void run_pixels(const DepthwiseLine& line, int64_t first) {
  const typename Fetch::Tag d;
  using V = hn::Vec<decltype(d)>;
  constexpr auto kWide = static_cast<int64_t>(hn::MaxLanes(d));
  const Axis x = line.x;
  const Finish finish = line.finish.from(first - line.outputs.first, 0);
  const int64_t inputs = Fetch::inputs(line.groups);
  const int64_t step = line.held.size();
  const int64_t out_step = line.out_stride;
  const int64_t start = x.start(first);
  const Interval inside{-start, x.input - start};
  const int64_t row_size = (kTaps != 0 ? kTaps : x.taps) * kWide;
  const int64_t vector_size = line.stored_taps * inputs * kWide;
  const std::span<const SourceLine> sources = line.sources;
  const Interval channels = line.channels;
  const bool clamps = finish.clamps();
  float* const out = line.out + (first - line.outputs.first) * out_step;

  const float* weights = line.weights + channels.first / kWide * vector_size;
  for (int64_t next = channels.first; next < channels.last; next += kWide, weights += vector_size) {
    const int64_t channel = std::min(next, channels.last - kWide);
    Fetch fetch(line.groups, channel);
    fetch.first -= line.held.first;
    const int64_t column = channel - channels.first;
    const V bias = finish.bias != nullptr ? hn::LoadU(d, finish.bias + column) : hn::Zero(d);
    V sums[kPixels];
    SARDONYX_UNROLLED for (int p = 0; p < kPixels; ++p) sums[p] = bias;
    for (const SourceLine& source : sources) {
      const auto* data = static_cast<const float*>(source.data);
      for (int64_t i = 0; i < inputs; ++i) {
        const float* row = weights + (source.tap * inputs + i) * row_size;
        if constexpr (kTaps != 0) {
          add_dense_taps<kTaps, kStride>(fetch, i, data, start * step + fetch.first, step, inside, row, sums);
        } else {
          add_any_taps(fetch, i, data, start, step, x, row, sums);
        }
      }
    }
    if (finish.residual != nullptr) {
      SARDONYX_UNROLLED for (int p = 0; p < kPixels; ++p) {
        sums[p] = hn::Add(sums[p], hn::LoadU(d, finish.residual + p * finish.residual_stride + column));
      }
    }
    if (clamps) clamp_all(finish.low, finish.high, sums);
    float* to = out + column;
    SARDONYX_UNROLLED for (int p = 0; p < kPixels; ++p, to += out_step) hn::StoreU(sums[p], d, to);
  }
}

/// The last run of pixels overlaps the one before it.
template <class Fetch, int kTaps, int kStride, int kPixels>
void run_runs(const DepthwiseLine& line) {
  for (int64_t first = line.outputs.first; first < line.outputs.last; first += kPixels)
    run_pixels<Fetch, kTaps, kStride, kPixels>(line, std::min(first, line.outputs.last - kPixels));
}

template <class Fetch, int kTaps, int kStride>
void run_window(const DepthwiseLine& line) {
  const int64_t count = line.outputs.size();
  if (count < 4) return run_runs<Fetch, 0, 0, 1>(line);
  if (count < 7 || (count > 8 && count <= 12)) return run_runs<Fetch, kTaps, kStride, 4>(line);
  if (ceil_div(count, 7) == ceil_div(count, 8)) return run_runs<Fetch, kTaps, kStride, 7>(line);
  run_runs<Fetch, kTaps, kStride, 8>(line);
}

template <class Fetch>
void run_line(const DepthwiseLine& line) {
  const Axis& x = line.x;
  const bool dense = x.dilation == 1 && x.before < x.taps && x.start(x.output - 1) < x.input && x.input > 0;
  const auto is = [&](int64_t taps, int64_t stride) { return dense && x.taps == taps && x.stride == stride; };
  if (is(3, 1)) return run_window<Fetch, 3, 1>(line);
  if (is(3, 2)) return run_window<Fetch, 3, 2>(line);
  if constexpr (std::is_same_v<Fetch, OwnChannel>) {
    if (is(5, 1)) return run_window<Fetch, 5, 1>(line);
    if (is(5, 2)) return run_window<Fetch, 5, 2>(line);
    if (is(7, 1)) return run_window<Fetch, 7, 1>(line);
  }
  if (line.outputs.size() >= 7) return run_runs<Fetch, 0, 0, 7>(line);
  run_runs<Fetch, 0, 0, 1>(line);
}

void convolve_lanes(const DepthwiseLine& line) {
  const auto [groups, inputs, outputs] = line.groups;
  if (groups * outputs < kLanes) return run_line<OneGroup<hn::CappedTag<float, 1>>>(line);
  if (inputs == 1 && outputs == 1) return run_line<OwnChannel>(line);
  if (outputs % kLanes == 0) return run_line<OneGroup<Floats>>(line);
  run_line<SeveralGroups>(line);
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(convolve_lanes);

bool LaneGroups::suit_depthwise() const {
  if (groups == 1 || inputs == 0 || outputs == 0) return false;
  const int64_t width = lanes();
  if (width == 1) return outputs == 1 || groups * outputs < vector_width();
  if (outputs % width == 0) return outputs < panel_width() && inputs <= 4 * width;
  // The inputs of all the groups in a vector must lie within one vector.
  return groups * inputs >= width && (inputs == 1 || (inputs <= outputs && width % outputs == 0));
}

void depthwise(const DepthwiseLine& line) { HWY_DYNAMIC_DISPATCH(convolve_lanes)(line); }

}  // namespace sardonyx::cpu
#endif
