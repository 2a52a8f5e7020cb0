#include "cpu/kernels/winograd.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/winograd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/winograd_transform-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using namespace tile;

constexpr int64_t kChunk = kWidth <= 16 ? 64 : 32;
constexpr int64_t kSpare = WinogradScheme::kSpare;
constexpr int kUnroll = 4;
constexpr int64_t kLineFloats = 16;

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

// Input

template <class Y, class X>
HWY_INLINE void transform_pixels(const float* const* pixels, int64_t channel, float* to,
                                 int64_t point_stride) {
  Vector half[Y::kInputs][X::kPoints];
  _Pragma("GCC unroll 1") for (int y = 0; y < Y::kInputs; ++y) {
    Vector inputs[X::kInputs];
    SARDONYX_UNROLLED for (int x = 0; x < X::kInputs; ++x) inputs[x] =
        load(pixels[y * X::kInputs + x] + channel);
    X::input(inputs, half[y]);
  }
  _Pragma("GCC unroll 1") for (int x = 0; x < X::kPoints; ++x) {
    Vector inputs[Y::kInputs];
    Vector points[Y::kPoints];
    SARDONYX_UNROLLED for (int y = 0; y < Y::kInputs; ++y) inputs[y] = half[y][x];
    Y::input(inputs, points);
    SARDONYX_UNROLLED for (int y = 0; y < Y::kPoints; ++y)
        store(points[y], to + (y * X::kPoints + x) * point_stride);
  }
}

template <class Y, class X>
void transform_input(const TiledImage& image, const float* input, const TileBlock& block) {
  constexpr int kPixels = Y::kInputs * X::kInputs;
  const Axis& down = image.y.axis;
  const Axis& across = image.x.axis;
  const int64_t channels = image.inputs;
  const int64_t point_stride = block.count * kChunk + kSpare;
  const int64_t chunk_stride = Y::kPoints * X::kPoints * point_stride;
  const float* pixels[kPixels];
  float last[kPixels][kLanes];
  TileCursor at(image, block.first);
  for (int64_t tile = 0; tile < block.count; ++tile, at.advance(image)) {
    for (int i = 0; i < Y::kInputs; ++i) {
      const int64_t y = down.start(at.y.output) + i * down.dilation;
      const int64_t width = y >= 0 && y < down.input ? across.input : 0;
      const int64_t line = (at.image * down.input + std::clamp<int64_t>(y, 0, down.input)) * across.input;
      for (int j = 0; j < X::kInputs; ++j) {
        const int64_t x = across.start(at.x.output) + j * across.dilation;
        pixels[i * X::kInputs + j] = x >= 0 && x < width ? input + (line + x) * channels : kZeros;
      }
    }
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const bool ragged = channel + kLanes > channels;
      for (int i = 0; ragged && i < kPixels; ++i) {
        for (int64_t lane = 0; lane < kLanes; ++lane)
          last[i][lane] = pixels[i][std::min(channel + lane, channels - 1)];
        pixels[i] = last[i];
      }
      float* to = block.points + channel / kChunk * chunk_stride + tile * kChunk + channel % kChunk;
      transform_pixels<Y, X>(pixels, ragged ? 0 : channel, to, point_stride);
    }
  }
}

// Products

/// One row of points, as [point, channel, column], from `count` floats of each tap.
template <class Y, class X, int kRow>
void transform_weights(const float* taps, int64_t tap_stride, int64_t count, float* to,
                       int64_t point_stride) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector row[X::kTaps];
    SARDONYX_UNROLLED for (int x = 0; x < X::kTaps; ++x) {
      Vector column[Y::kTaps];
      Vector points[Y::kPoints];
      SARDONYX_UNROLLED for (int y = 0; y < Y::kTaps; ++y) column[y] =
          load(taps + (y * X::kTaps + x) * tap_stride + i);
      Y::weights(column, points);
      row[x] = points[kRow];
    }
    Vector points[X::kPoints];
    X::weights(row, points);
    SARDONYX_UNROLLED for (int x = 0; x < X::kPoints; ++x) store(points[x], to + x * point_stride + i);
  }
}

/// Tiles of kRows rows at one point. The first one prefetches a quarter of a tap's chunk.
template <int kRows, int kVectors>
void multiply_tiles(const float* points, const float* weights, int64_t depth, int64_t tiles, bool accumulate,
                    float* out, const float* ahead) {
  for (int64_t tile = 0; tile < tiles; ++tile, points += kRows * kChunk, out += kRows * kWidth) {
    const float* a[kRows];
    Vector sums[kRows][kVectors];
    SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
      a[r] = points + r * kChunk;
      SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = accumulate ? load(out + r * kWidth + v * kLanes) : hn::Zero(Floats());
      }
    }
    int64_t k = 0;
    for (; k + kUnroll <= depth; k += kUnroll) {
      SARDONYX_UNROLLED for (int64_t line = 0; line < kWidth; line += kLineFloats) {
        __builtin_prefetch(ahead + k / kUnroll * kWidth + line, 0, 2);
      }
      // The next tile's rows, a cache line of each in four rounds.
      const float* coming = points + (kRows + k / kUnroll % 4) * kChunk + (k & -kLineFloats);
      __builtin_prefetch(coming);
      if (kRows > 4) __builtin_prefetch(coming + 4 * kChunk);
      SARDONYX_UNROLLED for (int i = 0; i < kUnroll; ++i)
          add_products(a, k + i, weights + (k + i) * kWidth, 0, sums);
    }
    _Pragma("GCC unroll 1") for (; k < depth; ++k) add_products(a, k, weights + k * kWidth, 0, sums);
    SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
      SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) store(sums[r][v], out + r * kWidth + v * kLanes);
    }
    ahead = out + 2 * kRows * kWidth;
  }
}

template <int... kIndex>
constexpr auto list_multipliers(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tiles < kIndex / 2 + 1,
                    kIndex % 2 == 0 ? kPanelVectors / 2 : kPanelVectors > ...};
}

template <class Y, class X, int... kRow>
constexpr auto list_weight_rows(std::integer_sequence<int, kRow...>) {
  return std::array{transform_weights<Y, X, kRow>...};
}

template <class Y, class X>
void multiply(const TileBlock& block, int64_t inputs, const WeightPanel& panel, float* sums) {
  static constexpr auto kMultipliers = list_multipliers(std::make_integer_sequence<int, 2 * kTileRows>());
  static constexpr auto kWeightRows = list_weight_rows<Y, X>(std::make_integer_sequence<int, Y::kPoints>());
  // Tiles differ by at most one row, as in `gemm`.
  const int64_t tiles = ceil_div(block.count, kTileRows);
  const int64_t rows = ceil_div(block.count, tiles);
  const int64_t tall = block.count - tiles * (rows - 1);
  const auto* multiplier =
      &kMultipliers[static_cast<size_t>(2 * (rows - 1) + (panel.columns > kWidth / 2 ? 1 : 0))];
  // With a single tile, transforming the weights is half the work, and a shorter step keeps it in L1.
  const int64_t step = tiles == 1 ? kChunk / 2 : kChunk;
  const int64_t weight_stride = step * kWidth + kSpare;
  const int64_t point_stride = block.count * kChunk + kSpare;
  alignas(64) float weights[X::kPoints * (kChunk * kWidth + kSpare)];

  for (int64_t first = 0; first < inputs; first += step) {
    const int64_t depth = std::min(step, inputs - first);
    const float* taps = panel.data + first * kWidth;
    const float* next_taps = first + step < inputs ? taps + step * kWidth : panel.next;
    const float* points =
        block.points + first / kChunk * Y::kPoints * X::kPoints * point_stride + first % kChunk;
    float* out = sums;
    for (int y = 0, point = 0; y < Y::kPoints; ++y) {
      kWeightRows[y](taps, panel.tap_stride, depth * kWidth, weights, weight_stride);
      for (int x = 0; x < X::kPoints; ++x, ++point) {
        const int tap = point / kUnroll;
        const int64_t quarter = point % kUnroll * (step / kUnroll * kWidth);
        const float* ahead = tap < Y::kTaps * X::kTaps ? next_taps + tap * panel.tap_stride + quarter : out;
        const float* own = weights + x * weight_stride;
        multiplier[0](points, own, depth, tall, first > 0, out, ahead);
        if (tall < tiles) {
          float* rest = out + tall * rows * kWidth;
          multiplier[-2](points + tall * rows * kChunk, own, depth, tiles - tall, first > 0, rest,
                         rest + rows * kWidth);
        }
        points += point_stride;
        out += block.count * kWidth + kSpare;
      }
    }
  }
}

// Output

/// Finishes and stores fewer columns than a vector has, of one pixel.
HWY_NOINLINE void store_ragged(Vector value, Interval columns, const Finish& finish, float* out) {
  float lanes[kLanes];
  store(value, lanes);
  for (int64_t column = columns.first; column < columns.last; ++column) {
    float sum = lanes[column - columns.first];
    if (finish.bias != nullptr) sum += finish.bias[column];
    if (finish.residual != nullptr) sum += finish.residual[column];
    out[column] = std::min(std::max(sum, finish.low), finish.high);
  }
}

/// Returns the sum of the outputs, which is finite only if they all are.
template <class Y, class X>
HWY_INLINE Vector transform_sums(const float* sums, int64_t point_stride,
                                 Vector (&outputs)[Y::kOutputs][X::kOutputs]) {
  Vector half[X::kPoints][Y::kOutputs];
  _Pragma("GCC unroll 1") for (int x = 0; x < X::kPoints; ++x) {
    Vector points[Y::kPoints];
    Vector column[Y::kOutputs];
    SARDONYX_UNROLLED for (int y = 0; y < Y::kPoints; ++y) points[y] =
        load(sums + (y * X::kPoints + x) * point_stride);
    Y::output(points, column);
    SARDONYX_UNROLLED for (int y = 0; y < Y::kOutputs; ++y) half[x][y] = column[y];
  }
  Vector total = hn::Zero(Floats());
  _Pragma("GCC unroll 1") for (int y = 0; y < Y::kOutputs; ++y) {
    Vector points[X::kPoints];
    Vector row[X::kOutputs];
    SARDONYX_UNROLLED for (int x = 0; x < X::kPoints; ++x) points[x] = half[x][y];
    X::output(points, row);
    Vector row_total = row[0];
    SARDONYX_UNROLLED for (int x = 0; x < X::kOutputs; ++x) {
      outputs[y][x] = row[x];
      if (x > 0) row_total = hn::Add(row_total, row[x]);
    }
    total = hn::Add(total, row_total);
  }
  return total;
}

template <class Y, class X>
int64_t transform_output(const TiledImage& image, const float* sums, const TileBlock& block, int64_t tile,
                         int64_t columns, float* out, const Finish& finish) {
  const Floats d;
  const Axis& down = image.y.axis;
  const Axis& across = image.x.axis;
  const int64_t x_step = across.dilation;
  const int64_t y_step = down.dilation * across.output;
  const int64_t stride = image.outputs;
  const int64_t residual_stride = finish.residual_stride;
  const int64_t point_stride = block.count * kWidth + kSpare;
  const float* const residual = finish.residual;
  const Vector low = hn::Set(d, finish.low);
  const Vector high = hn::Set(d, finish.high);
  // A panel's part of each pixel is too far from the next for the hardware to prefetch.
  const auto prefetch = [&](const TileCursor& at) {
    for (int64_t y = 0, line = at.first_pixel(image); y < Y::kOutputs; ++y, line += y_step) {
      SARDONYX_UNROLLED for (int x = 0; x < X::kOutputs; ++x) {
        __builtin_prefetch(out + (line + x * x_step) * stride, 1);
        if (residual != nullptr) __builtin_prefetch(residual + (line + x * x_step) * residual_stride);
      }
    }
  };
  for (TileCursor next(image, block.first + tile); tile < block.count; ++tile) {
    const int64_t height = next.y.count(image.y);
    const int64_t width = next.x.count(image.x);
    const int64_t corner = next.first_pixel(image);
    next.advance(image);
    if (tile + 1 < block.count) prefetch(next);
    for (int64_t column = 0; column < columns; column += kLanes) {
      Vector outputs[Y::kOutputs][X::kOutputs];
      const Vector total = transform_sums<Y, X>(sums + tile * kWidth + column, point_stride, outputs);
      if (!hn::AllTrue(d, hn::IsFinite(total))) return tile;
      if (column + kLanes > columns) {
        for (int64_t y = 0; y < height; ++y) {
          for (int64_t x = 0; x < width; ++x) {
            const int64_t pixel = corner + y * y_step + x * x_step;
            store_ragged(outputs[y][x], {column, columns}, finish.from(pixel, 0), out + pixel * stride);
          }
        }
        break;
      }
      const Vector bias = finish.bias != nullptr ? load(finish.bias + column) : hn::Zero(d);
      for (int64_t y = 0; y < height; ++y) {
        int64_t pixel = corner + y * y_step;
        SARDONYX_UNROLLED for (int x = 0; x < X::kOutputs; ++x, pixel += x_step) {
          if (x >= width) break;
          Vector value = hn::Add(outputs[y][x], bias);
          if (residual != nullptr) value = hn::Add(value, load(residual + pixel * residual_stride + column));
          store(vec::clamp(value, low, high), out + pixel * stride + column);
        }
      }
    }
  }
  return tile;
}

template <class Y, class X>
constexpr WinogradScheme scheme(const char* name) {
  return {name,   {Y::kTaps, X::kTaps}, {Y::kOutputs, X::kOutputs}, X::kStride,     Y::kPoints * X::kPoints,
          kChunk, X::kPairs > 2,        transform_input<Y, X>,      multiply<Y, X>, transform_output<Y, X>};
}

std::span<const WinogradScheme> list_schemes() {
  static constexpr WinogradScheme kSchemes[] = {
      scheme<Transform<2, 3>, Transform<2, 3>>("winograd 2x2"),
      scheme<Transform<4, 3>, Transform<4, 3>>("winograd 4x4"),
      scheme<Transform<6, 3>, Transform<6, 3>>("winograd 6x6"),
      scheme<EveryOther<5>, EveryOther<5>>("winograd 5x5, stride 2"),
      scheme<Transform<1, 1>, Transform<6, 3>>("winograd 6"),
      scheme<Transform<1, 1>, Transform<4, 5>>("winograd 4"),
      scheme<Transform<1, 1>, Transform<2, 7>>("winograd 2"),
  };
  return kSchemes;
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(list_schemes);

std::span<const WinogradScheme> winograd_schemes() { return HWY_DYNAMIC_DISPATCH(list_schemes)(); }

}  // namespace sardonyx::cpu
#endif
