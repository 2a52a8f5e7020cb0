#include "cpu/kernels/integer_winograd.h"

#include <algorithm>

#include "cpu/kernels/integer_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/integer_winograd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/integer_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPointsInStrip = std::min(kStripColumns / kPanel, kWinogradPoints);

int64_t weight_point_bytes(int64_t channels) { return 2 * channels * kPanel + 64; }
/// Several points' sums lie side by side, to fill the rows of a strip.
int64_t sums_offset(int64_t point, int64_t tiles) {
  return point / kPointsInStrip * tiles * kStripColumns + point % kPointsInStrip * kPanel;
}

#if HWY_TARGET != HWY_SCALAR

using HalfTag = hn::ScalableTag<int16_t>;
using Halves = hn::Vec<HalfTag>;

HWY_INLINE Lanes32 load_bytes(const uint8_t* address) {
  return hn::BitCast(LaneTag(), hn::LoadU(hn::ScalableTag<uint8_t>(), address));
}

template <int kFirst>
HWY_INLINE Halves load_alternate(const uint8_t* address, Lanes32 flips) {
  return hn::BitCast(HalfTag(), alternate_bytes<kFirst>(hn::Xor(load_bytes(address), flips)));
}

HWY_INLINE void store(Halves v, uint8_t* address) {
  hn::StoreU(v, HalfTag(), reinterpret_cast<int16_t*>(address));
}

struct Four {
  Halves v[4];
};

HWY_INLINE Four spread_inputs(Halves a, Halves b, Halves c, Halves d) {
  return {{hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, d)}};
}

HWY_INLINE Four spread_weights(Halves a, Halves b, Halves c) {
  const Halves ends = hn::Add(a, c);
  return {{hn::Add(a, a), hn::Add(ends, b), hn::Sub(ends, b), hn::Add(c, c)}};
}

/// The zero point cancels in every point but the one that adds four pixels.
template <int kFirst>
HWY_INLINE void transform_inputs(const uint8_t* const* pixels, int64_t k, Lanes32 flips, Halves four_zeros,
                                 uint8_t* to, int64_t stride) {
  Four rows[4];
#pragma GCC unroll 4
  for (int y = 0; y < 4; ++y) {
    const auto at = [&](int x) HWY_ATTR { return load_alternate<kFirst>(pixels[4 * y + x] + k, flips); };
    rows[y] = spread_inputs(at(0), at(1), at(2), at(3));
  }
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    Four column = spread_inputs(rows[0].v[x], rows[1].v[x], rows[2].v[x], rows[3].v[x]);
    if (x == 1) column.v[1] = hn::Sub(column.v[1], four_zeros);
#pragma GCC unroll 4
    for (int y = 0; y < 4; ++y) store(column.v[y], to + (4 * y + x) * stride);
  }
}

template <int kFirst>
HWY_INLINE void transform_weights(const uint8_t* from, int64_t tap_stride, Lanes32 flips, Halves zeros,
                                  uint8_t* to, int64_t stride) {
  Four rows[3];
#pragma GCC unroll 3
  for (int y = 0; y < 3; ++y) {
    const auto at = [&](int x) HWY_ATTR {
      return hn::Sub(load_alternate<kFirst>(from + (3 * y + x) * tap_stride, flips), zeros);
    };
    rows[y] = spread_weights(at(0), at(1), at(2));
  }
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    const Four column = spread_weights(rows[0].v[x], rows[1].v[x], rows[2].v[x]);
#pragma GCC unroll 4
    for (int y = 0; y < 4; ++y) store(column.v[y], to + (4 * y + x) * stride);
  }
}

/// Each point becomes a panel of the even channels of all quads, and then the odd ones, as in a wide row.
void transform_panel(const WinogradPanel& panel, int64_t channels, uint8_t* to) {
  const LaneTag d;
  const int64_t plane = channels * kPanel;
  const int64_t stride = weight_point_bytes(channels);
  const int flip = panel.is_signed ? 0x80 : 0;
  const Lanes32 flips = hn::Set(d, static_cast<int32_t>(flip * 0x01010101U));
  const uint8_t* from = panel.weights;
  const int32_t* zeros = panel.zeros;
  for (int64_t at = 0; at < plane; at += kVectorBytes) {
    const Lanes32 zero = hn::Add(hn::LoadU(d, zeros + at / 4 % kPanel), hn::Set(d, flip));
    const Halves both =
        hn::BitCast(HalfTag(), hn::Or(hn::And(zero, hn::Set(d, 0xFFFF)), hn::ShiftLeft<16>(zero)));
    transform_weights<0>(from + at, plane, flips, both, to + at, stride);
    transform_weights<1>(from + at, plane, flips, both, to + plane + at, stride);
  }
}

#endif

void transform_sums(const int32_t* points, int64_t tiles, const int32_t* rows, int32_t* sums) {
  const LaneTag d;
  for (int64_t tile = 0; tile < tiles; ++tile, rows += 4) {
    for (int64_t lane = 0; lane < kPanel; lane += kLaneCount) {
      Lanes32 pairs[4][2];
#pragma GCC unroll 4
      for (int y = 0; y < 4; ++y) {
        const auto at = [&](int x) HWY_ATTR {
          return hn::Load(d, points + sums_offset(4 * y + x, tiles) + tile * kStripColumns + lane);
        };
        pairs[y][0] = hn::Add(hn::Add(at(0), at(1)), at(2));
        pairs[y][1] = hn::Sub(hn::Sub(at(1), at(2)), at(3));
      }
#pragma GCC unroll 2
      for (int x = 0; x < 2; ++x) {
        const Lanes32 upper = hn::Add(hn::Add(pairs[0][x], pairs[1][x]), pairs[2][x]);
        const Lanes32 lower = hn::Sub(hn::Sub(pairs[1][x], pairs[2][x]), pairs[3][x]);
        hn::Store(hn::ShiftRight<2>(upper), d, sums + rows[x] * kStripColumns + lane);
        hn::Store(hn::ShiftRight<2>(lower), d, sums + rows[2 + x] * kStripColumns + lane);
      }
    }
  }
}

}  // namespace

bool takes_integer_winograd(int64_t channels) {
  constexpr int64_t kMostChannels = INT32_MAX / (4 * 9 * 255 * 255);
  return HWY_TARGET != HWY_SCALAR && !has_vnni() && channels % 4 == 0 && channels >= kVectorBytes &&
         channels <= kMostChannels;
}

void transform_tile([[maybe_unused]] const uint8_t* const* pixels, [[maybe_unused]] uint8_t flip,
                    [[maybe_unused]] int zero, [[maybe_unused]] const WinogradInputs& inputs,
                    [[maybe_unused]] int64_t tile) {
#if HWY_TARGET != HWY_SCALAR
  const Lanes32 flips = hn::Set(LaneTag(), static_cast<int32_t>(flip * 0x01010101U));
  const Halves four_zeros = hn::Set(HalfTag(), static_cast<int16_t>(4 * zero));
  const int64_t channels = inputs.channels;
  const int64_t stride = inputs.point_bytes();
  uint8_t* row = inputs.data + 2 * channels * tile;
  for (int64_t next = 0; next < channels; next += kVectorBytes) {
    const int64_t k = std::min(next, channels - kVectorBytes);
    transform_inputs<0>(pixels, k, flips, four_zeros, row + k, stride);
    transform_inputs<1>(pixels, k, flips, four_zeros, row + channels + k, stride);
  }
#endif
}

int64_t winograd_room_bytes(int64_t channels, int64_t tiles) {
  return kWinogradPoints * weight_point_bytes(channels) + 4 * sums_offset(kWinogradPoints, tiles);
}

void multiply_tiles(const WinogradInputs& inputs, const WinogradPanel& panel, uint8_t* room) {
  const int64_t stride = weight_point_bytes(inputs.channels);
#if HWY_TARGET != HWY_SCALAR
  transform_panel(panel, inputs.channels, room);
#endif
  auto* points = reinterpret_cast<int32_t*>(room + kWinogradPoints * stride);
  const int64_t panel_bytes = padded_depth(9 * inputs.channels) * kPanel;
  for (int64_t point = 0; point < kWinogradPoints; ++point) {
    const PackedRows rows{.rows = inputs.tiles,
                          .depth = 2 * inputs.channels,
                          .stride = 2 * inputs.channels,
                          .bytes = inputs.data + point * inputs.point_bytes()};
    const int64_t share = panel_bytes / kWinogradPoints;
    cpu::multiply_int16_panel(rows, room + point * stride, points + sums_offset(point, inputs.tiles),
                              {panel.weights + panel_bytes + point * share, share});
  }
  transform_sums(points, inputs.tiles, panel.rows, panel.sums);
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(takes_integer_winograd);
HWY_EXPORT(transform_tile);
HWY_EXPORT(winograd_room_bytes);
HWY_EXPORT(multiply_tiles);

bool takes_integer_winograd(int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(takes_integer_winograd)(channels);
}

void transform_tile(const uint8_t* const* pixels, uint8_t flip, int zero, const WinogradInputs& inputs,
                    int64_t tile) {
  HWY_DYNAMIC_DISPATCH(transform_tile)(pixels, flip, zero, inputs, tile);
}

int64_t winograd_room_bytes(int64_t channels, int64_t tiles) {
  return HWY_DYNAMIC_DISPATCH(winograd_room_bytes)(channels, tiles);
}

void multiply_tiles(const WinogradInputs& inputs, const WinogradPanel& panel, uint8_t* room) {
  HWY_DYNAMIC_DISPATCH(multiply_tiles)(inputs, panel, room);
}

}  // namespace sardonyx::cpu
#endif
