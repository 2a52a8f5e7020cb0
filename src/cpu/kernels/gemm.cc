#include "cpu/kernels/gemm.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/kernels/copy.h"
#include "cpu/kernels/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/integer_lanes-inl.h"
#include "cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using namespace tile;

constexpr int kLineBytes = 64;
constexpr int kUnroll = 4;
// In each unrolled round: enough to fetch a whole panel in the time of two tiles.
constexpr int kPrefetches = std::max<int>(1, kUnroll* kWidth * sizeof(float) / kLineBytes / 2);

// How B lies. A stride that is known at compile time saves a few per cent. kGathered is kPacked, with
// `a_offsets`.
enum class Form : uint8_t { kStrided, kPacked, kGathered, kRounded, kFloat16, kBFloat16 };

constexpr bool is_narrow(Form form) { return form >= Form::kFloat16; }
constexpr bool has_only_whole_panels(Form form) { return form >= Form::kRounded; }
constexpr int64_t floats_per_row(Form form) { return is_narrow(form) ? kWidth / 2 : kWidth; }
// Highway's float16 is right for every value only where it takes a single instruction.
constexpr bool kTakesNarrow = HWY_TARGET <= HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64);

// A column of tiles: some rows of the product, by the columns of one tile.
struct Strip {
  int64_t row;
  int64_t tiles;
  const float* b;
  float* c;  // at `row`, as is `finish`
  int64_t c_stride;
  Finish finish;
  uintptr_t prefetch;  // no pointer, as it may run off the end
  uintptr_t prefetch_step;
};

template <int kRows, int kVectors>
HWY_INLINE void prefetch_tile(const float* corner, int64_t stride) {
  SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r, corner += stride) {
    SARDONYX_UNROLLED for (int i = 0; i < kVectors * kLanes; i += kLineBytes / sizeof(float))
        __builtin_prefetch(corner + i);
  }
}

HWY_INLINE Vector load_weights(const float* b, int64_t panel_stride, int vector) {
  return hn::LoadU(Floats(), b + vector / kPanelVectors * panel_stride + vector % kPanelVectors * kLanes);
}

// Each float's place holds two int16s, and the sums are int32s until `scale_sums`.
template <int kRows, int kVectors>
HWY_INLINE void add_pair_products(const float* const (&a)[kRows], int64_t k, const float* b,
                                  int64_t panel_stride, Vector (&sums)[kRows][kVectors]) {
  Lanes32 weights[kVectors];
  SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] =
      hn::BitCast(LaneTag(), load_weights(b, panel_stride, v));
  SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
    const Lanes32 pair = broadcast_lane(a[r] + k);
    SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::BitCast(
          Floats(), hn::Add(hn::BitCast(LaneTag(), sums[r][v]), multiply_halves(pair, weights[v])));
#if SARDONYX_BYTE_PRODUCTS
      asm volatile(""
                   : "+v"(sums[r][v].raw));  // or the compiler regroups the sums, and runs out of registers
#endif
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void scale_sums(const float* const (&a)[kRows], int64_t depth, const float* b,
                           int64_t panel_stride, Vector (&sums)[kRows][kVectors]) {
  SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
    SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Vector sum = hn::ConvertTo(Floats(), hn::BitCast(LaneTag(), sums[r][v]));
      sums[r][v] = hn::Mul(hn::Mul(sum, hn::Set(Floats(), a[r][depth])), load_weights(b, panel_stride, v));
    }
  }
}

template <Form kForm, int kRows, int kVectors>
HWY_INLINE void add_row(const float* const (&a)[kRows], int64_t k, const float* b, int64_t panel_stride,
                        Vector (&sums)[kRows][kVectors]) {
  if constexpr (kForm == Form::kRounded) {
    add_pair_products(a, k, b, panel_stride, sums);
  } else if constexpr (!is_narrow(kForm)) {
    add_products(a, k, b, panel_stride, sums);
  } else {
    const Floats d;
    const hn::Rebind<uint16_t, Floats> narrow;
    Vector weights[kVectors];
    SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const auto* row = reinterpret_cast<const uint16_t*>(b + v / kPanelVectors * panel_stride);
      const auto bits = hn::LoadU(narrow, row + v % kPanelVectors * kLanes);
      if constexpr (kForm == Form::kFloat16) {
        weights[v] = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
      } else {
        weights[v] = hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Floats>(), bits)));
      }
    }
    add_products(a, k, weights, sums);
  }
}

// Hides a value from the optimizer, which would otherwise work out each row's address with a multiplication
// of its own for every tile, and keep the results on the stack.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// A tile of few rows spans several panels, to have enough sums to hide the latency of a multiply-add.
template <Form kForm, int kRows, int kVectors>
void run_strip(const Gemm& g, const Strip& strip) {
  const Floats d;
  const Finish& finish = strip.finish;
  const bool clamps = finish.clamps();
  const int64_t depth = g.depth;
  const int64_t b_stride = kForm == Form::kStrided ? g.b.row_stride : floats_per_row(kForm);
  const int64_t panel_stride = g.b.panel_stride;
  const uintptr_t prefetch_step = strip.prefetch_step;
  uintptr_t prefetch = strip.prefetch;
  const bool indirect = g.a_segments != nullptr;
  const float* const* table = indirect ? g.a_segments + strip.row * g.segments : nullptr;
  const float* next_row = indirect ? nullptr : g.a + strip.row * g.a_stride;
  const float* residual = finish.residual;
  float* c = strip.c;
  const auto place_of = [offsets = g.a_offsets](int64_t k) -> int64_t {
    return kForm == Form::kGathered ? offsets[k] : k;
  };

  for (int64_t tiles = strip.tiles; tiles > 0; --tiles) {
    Vector sums[kRows][kVectors];
    SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
      SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
    }
    if (g.accumulate) {
      add_matrix(c, strip.c_stride, sums);
    } else {
      prefetch_tile<kRows, kVectors>(c, strip.c_stride);
    }
    if (residual != nullptr) prefetch_tile<kRows, kVectors>(residual, finish.residual_stride);

    const float* b = strip.b;
    for (int64_t segments = g.segments; segments > 0; --segments) {
      const float* a[kRows];
      if (indirect) {
        const float* const* entry = table++;
        SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r, entry = opaque(entry + g.segments)) a[r] = *entry;
      } else {
        SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r, next_row = opaque(next_row + g.a_stride)) a[r] =
            next_row;
      }
      int64_t k = 0;
      for (; k + kUnroll <= depth; k += kUnroll) {
        SARDONYX_UNROLLED for (int i = 0; i < kPrefetches; ++i, prefetch += prefetch_step) {
          __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        }
        SARDONYX_UNROLLED for (int i = 0; i < kUnroll; ++i, b += b_stride) {
          add_row<kForm>(a, place_of(k + i), b, panel_stride, sums);
        }
      }
      _Pragma("GCC unroll 1") for (; k < depth; ++k, b += b_stride)
          add_row<kForm>(a, place_of(k), b, panel_stride, sums);
      if constexpr (kForm == Form::kRounded) scale_sums(a, depth, b, panel_stride, sums);
    }
    if (indirect) table += (kRows - 1) * g.segments;

    if (finish.bias != nullptr) add_matrix(finish.bias, 0, sums);
    if (residual != nullptr) {
      add_matrix(residual, finish.residual_stride, sums);
      residual += kRows * finish.residual_stride;
    }
    if (clamps) clamp_all(finish.low, finish.high, sums);
    const int64_t c_stride = strip.c_stride;
    SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r, c = opaque(c + c_stride)) {
      SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], d, c + v * kLanes);
    }
  }
}

using RunStrip = void (*)(const Gemm&, const Strip&);

template <Form kForm, int kVectors>
constexpr std::array<RunStrip, kTileRows> kStrips = {
    run_strip<kForm, 1, kVectors>, run_strip<kForm, 2, kVectors>, run_strip<kForm, 3, kVectors>,
    run_strip<kForm, 4, kVectors>, run_strip<kForm, 5, kVectors>, run_strip<kForm, 6, kVectors>};

template <Form kForm, int kVectors = kPanelVectors>
RunStrip strip_of(int64_t rows, int64_t columns) {
  if constexpr (kVectors > 1 && !has_only_whole_panels(kForm)) {
    if (columns <= int64_t{kVectors - 1} * kLanes)
      return strip_of < kForm == Form::kGathered ? kForm : Form::kStrided, kVectors - 1 > (rows, columns);
  }
  return kStrips<kForm, kVectors>[static_cast<size_t>(rows - 1)];
}

// Columns that end inside a vector go through buffers that have room for all of it.
void run_ragged_strip(RunStrip run, const Gemm& g, const Strip& strip, int64_t tile_rows, int64_t columns) {
  constexpr int64_t kBytes = sizeof(float);
  const auto copy = [&](float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows) {
    const CopyBlock block{columns * kBytes, {}, {rows, from_stride * kBytes, to_stride * kBytes}};
    block_copier(block)(block, reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to));
  };
  constexpr int64_t kTiles = 8;
  float c[kTiles * kTileRows * kWidth];
  float residual[kTiles * kTileRows * kWidth];
  float bias[kWidth] = {};
  const Finish& finish = strip.finish;
  Strip part = strip;
  part.c = c;
  part.c_stride = part.finish.residual_stride = kWidth;
  if (finish.residual != nullptr) part.finish.residual = residual;
  if (finish.bias != nullptr) part.finish.bias = std::copy_n(finish.bias, columns, bias) - columns;
  for (int64_t tile = 0; tile < strip.tiles; tile += kTiles) {
    part.tiles = std::min(kTiles, strip.tiles - tile);
    part.row = strip.row + tile * tile_rows;
    const int64_t rows = part.tiles * tile_rows;
    const auto fill = [&](float* buffer, const float* from, int64_t stride) {
      std::fill_n(buffer, rows * kWidth, 0.0F);
      copy(buffer, kWidth, from + tile * tile_rows * stride, stride, rows);
    };
    if (g.accumulate) fill(c, strip.c, strip.c_stride);
    if (finish.residual != nullptr) fill(residual, finish.residual, finish.residual_stride);
    run(g, part);
    copy(strip.c + tile * tile_rows * strip.c_stride, strip.c_stride, c, kWidth, rows);
  }
}

Strip strip_at(const Gemm& g, int64_t row, int64_t tiles, int64_t column) {
  const float* b = g.b.data + column / kWidth * g.b.panel_stride;
  return {row,
          tiles,
          b,
          g.c + row * g.c_stride + column,
          g.c_stride,
          g.finish.from(row, column),
          reinterpret_cast<uintptr_t>(b),
          0};
}

// Returns the columns that it did.
template <Form kForm, int kRows, int kVectors>
int64_t run_wide_tiles(const Gemm& g) {
  constexpr int64_t kColumns = int64_t{kVectors} * kLanes;
  int64_t column = 0;
  for (; column + kColumns <= g.columns; column += kColumns) {
    run_strip<kForm, kRows, kVectors>(g, strip_at(g, 0, 1, column));
  }
  return column;
}

template <Form kForm>
void multiply_by(const Gemm& g) {
  int64_t column = 0;
  if constexpr (kForm != Form::kGathered) {
    if (g.rows == 1) column = run_wide_tiles<kForm, 1, 8>(g);
    if (g.rows == 2) column = run_wide_tiles<kForm, 2, 4>(g);
  }
  if (column == g.columns) return;

  // Tiles differ by at most one row, since a last one of one or two rows would wait on its own sums.
  const int64_t tiles = ceil_div(g.rows, kTileRows);
  const int64_t tall_rows = ceil_div(g.rows, tiles);
  const int64_t tall_tiles = g.rows - tiles * (tall_rows - 1);
  // The prefetches are spread evenly over a panel's tiles, so that memory is never idle or swamped.
  constexpr int64_t kRoundBytes = kUnroll * floats_per_row(kForm) * sizeof(float);
  const int64_t step = std::min<int64_t>(kLineBytes, ceil_div(kRoundBytes / kPrefetches, tiles));
  const int64_t tile_prefetch_bytes = g.depth / kUnroll * g.segments * kPrefetches * step;

  for (; column < g.columns; column += kWidth) {
    const int64_t columns = std::min<int64_t>(kWidth, g.columns - column);
    const auto run = [&](int64_t first_tile, int64_t count, int64_t rows) {
      Strip strip = strip_at(g, first_tile * tall_rows, count, column);
      const float* next = column + kWidth < g.columns ? strip.b + g.b.panel_stride : g.next_b;
      if (next != nullptr && kForm != Form::kStrided) {
        strip.prefetch =
            reinterpret_cast<uintptr_t>(next) + static_cast<uintptr_t>(first_tile * tile_prefetch_bytes);
        strip.prefetch_step = static_cast<uintptr_t>(step);
      }
      if (columns % (has_only_whole_panels(kForm) ? kWidth : kLanes) == 0) {
        strip_of<kForm>(rows, columns)(g, strip);
      } else {
        run_ragged_strip(strip_of<kForm>(rows, columns), g, strip, rows, columns);
      }
    };
    run(0, tall_tiles, tall_rows);
    if (tall_tiles < tiles) run(tall_tiles, tiles - tall_tiles, tall_rows - 1);
  }
}

template <bool kNarrow = kTakesNarrow>
void multiply_in_any_form(const Gemm& g) {
  if constexpr (kNarrow) {
    if (g.b.dtype == DType::kFloat16) return multiply_by<Form::kFloat16>(g);
    if (g.b.dtype == DType::kBFloat16) return multiply_by<Form::kBFloat16>(g);
  }
  if constexpr (kNarrow && HWY_ARCH_X86) {
    if (g.b.dtype == DType::kInt16) return multiply_by<Form::kRounded>(g);
  }
  if (g.a_offsets != nullptr) return multiply_by<Form::kGathered>(g);
  g.b.row_stride == kWidth ? multiply_by<Form::kPacked>(g) : multiply_by<Form::kStrided>(g);
}

void multiply(const Gemm& g) {
  if (g.rows == 0) return;
  const FlushDenormals flush;
  multiply_in_any_form(g);
}

void pack_from_rows(const float* source, int64_t stride, int64_t depth, int64_t columns, float* packed,
                    int64_t panel_stride) {
  const int64_t whole = columns / kWidth * kWidth;
  // A few rows at a time, so that both sides move in runs of several cache lines.
  constexpr int64_t kRun = 8;
  for (int64_t first = 0; first < depth; first += kRun) {
    const int64_t last = std::min(first + kRun, depth);
    float* panel = packed;
    for (int64_t column = 0; column < whole; column += kWidth, panel += panel_stride) {
      for (int64_t k = first; k < last; ++k) {
        std::memcpy(panel + k * kWidth, source + k * stride + column, kWidth * sizeof(float));
      }
    }
    for (int64_t k = first; k < last && whole < columns; ++k) {
      std::fill_n(panel + k * kWidth, kWidth, 0.0F);
      std::copy_n(source + k * stride + whole, columns - whole, panel + k * kWidth);
    }
  }
}

int64_t width_of_panel() { return kWidth; }
int64_t width_of_vector() { return kLanes; }
bool takes_narrow() { return kTakesNarrow; }

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(pack_from_rows);
HWY_EXPORT(width_of_panel);
HWY_EXPORT(width_of_vector);
HWY_EXPORT(takes_narrow);

int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(width_of_panel)(); }
int64_t vector_width() { return HWY_DYNAMIC_DISPATCH(width_of_vector)(); }
bool gemm_takes_narrow() { return HWY_DYNAMIC_DISPATCH(takes_narrow)(); }
void gemm(const Gemm& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

void pack_rows(const float* source, int64_t stride, int64_t depth, int64_t columns, float* packed,
               int64_t panel_stride) {
  HWY_DYNAMIC_DISPATCH(pack_from_rows)(source, stride, depth, columns, packed, panel_stride);
}

void pack_columns(const float* source, int64_t stride, int64_t depth, int64_t columns, float* packed,
                  int64_t panel_stride) {
  constexpr int64_t kBytes = sizeof(float);
  const int64_t width = panel_width();
  for (int64_t column = 0; column < columns && depth > 0; column += width, packed += panel_stride) {
    const CopyBlock panel{kBytes,
                          {depth, kBytes, width * kBytes},
                          {std::min(width, columns - column), stride * kBytes, kBytes}};
    if (panel.columns.size < width) std::fill_n(packed, depth * width, 0.0F);
    block_copier(panel)(panel, reinterpret_cast<const std::byte*>(source + column * stride),
                        reinterpret_cast<std::byte*>(packed));
  }
}

}  // namespace sardonyx::cpu
#endif
