#include "cpu/kernels/sparse_gemm.h"

#include <algorithm>
#include <bit>

#include "cpu/kernels/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/sparse_gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using namespace tile;

// The depth of a piece of B, which takes 16 KB for each eight vectors.
constexpr int64_t kPieceDepth = kLanes <= 8 ? 64 : 32;
constexpr int64_t kGroupPanels = 8 / kPanelVectors;
constexpr int64_t kMostMasks = 2048;
constexpr int64_t kFewestRows = 12;
constexpr int64_t kMostRows = 120;
constexpr int kMostVectors = 12;
constexpr int64_t kLineFloats = 16;
// Measured with AVX2. Cores with more multiply-adds than loads in a cycle need more.
constexpr int64_t kLeastPercentZero = HWY_ARCH_X86 ? 36 : 60;

/// A bit for each of `count` elements that is not zero. `count` is at least a vector.
HWY_INLINE uint64_t nonzeros(const float* a, int64_t count) {
  const auto bits_at = [&](int64_t k) HWY_ATTR {
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(Floats(), hn::Eq(hn::LoadU(Floats(), a + k), hn::Zero(Floats())), bytes);
    return (uint64_t{bytes[0]} | uint64_t{bytes[1]} << 8) << k;
  };
  uint64_t zeros = 0;
  if (count == kPieceDepth) {
    SARDONYX_UNROLLED for (int64_t k = 0; k < kPieceDepth; k += kLanes) zeros |= bits_at(k);
  } else {
    for (int64_t k = 0; k < count; k += kLanes) zeros |= bits_at(std::min(k, count - kLanes));
  }
  return ~zeros & (~uint64_t{0} >> (64 - count));
}

/// All the rows, by a part of one segment's depth, by one group of panels.
struct Piece {
  int64_t segment;
  int64_t first;  // in the segment
  int64_t depth;
  const uint64_t* masks;
  int64_t column;
  const float* b;
  const float* next_b;
  float* partial;  // the sums between one piece and the next
  bool starts;
  bool finishes;
};

template <int kVectors>
HWY_INLINE void prefetch_row(const float* from, int64_t panel_stride) {
  SARDONYX_UNROLLED for (int i = 0; i < kVectors * kLanes; i += kLineFloats) {
    __builtin_prefetch(from + i / kWidth * panel_stride + i % kWidth, 0, 2);
  }
}

template <int kVectors>
void run_piece(const Gemm& g, const Piece& piece) {
  const Floats d;
  const Finish finish = piece.finishes ? g.finish.from(0, piece.column) : Finish();
  const bool clamps = finish.clamps();
  const int64_t rows = g.rows;
  const int64_t panel_stride = g.b.panel_stride;
  const int64_t c_stride = g.c_stride;
  const float* const b = piece.b;
  float* c = g.c + piece.column;
  const float* residual = finish.residual;
  const float* ahead = piece.next_b;
  const float* next_row = row_of(g, 0, piece.segment) + piece.first;
  for (int64_t row = 0, owed = 0; row < rows; ++row, c += c_stride) {
    const float* a = next_row;
    next_row = row_of(g, std::min(row + 1, rows - 1), piece.segment) + piece.first;
    SARDONYX_UNROLLED for (int k = 0; k < kPieceDepth; k += kLineFloats) __builtin_prefetch(next_row + k);
    if (piece.finishes) prefetch_row<kVectors>(c + 2 * c_stride, kWidth);
    if (residual != nullptr) prefetch_row<kVectors>(residual + 2 * finish.residual_stride, kWidth);
    for (owed += piece.depth; owed >= rows; owed -= rows, ahead += kWidth)
      prefetch_row<kVectors>(ahead, panel_stride);

    float* partial = piece.partial + row * kVectors * kLanes;
    const float* from = piece.starts ? (g.accumulate ? c : nullptr) : partial;
    float* to = piece.finishes ? c : partial;
    Vector sums[1][kVectors];
    SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[0][v] = from != nullptr ? hn::LoadU(d, from + v * kLanes) : hn::Zero(d);
    }
    const float* const elements[] = {a};
    for (uint64_t mask = piece.masks[row]; mask != 0; mask &= mask - 1) {
      const int64_t k = std::countr_zero(mask);
      add_products(elements, k, b + k * kWidth, panel_stride, sums);
    }
    if (finish.bias != nullptr) add_matrix(finish.bias, 0, sums);
    if (residual != nullptr) {
      add_matrix(residual, 0, sums);
      residual += finish.residual_stride;
    }
    if (clamps) clamp_all(finish.low, finish.high, sums);
    SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[0][v], d, to + v * kLanes);
  }
}

bool has_enough_zeros(const Gemm& g) {
  constexpr int64_t kSamples = 6;
  const int64_t count = std::min(g.depth, kPieceDepth);
  int64_t kept = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const float* row = row_of(g, g.rows * (2 * i + 1) / (2 * kSamples), g.segments * i / kSamples);
    kept +=
        std::popcount(nonzeros(row + (g.depth - count) / kLineFloats * i / kSamples * kLineFloats, count));
  }
  return 100 * kept <= (100 - kLeastPercentZero) * kSamples * count;
}

/// Returns the leading columns that it did, which are whole panels.
int64_t multiply_if_sparse(const Gemm& g) {
  const int64_t panels = g.columns / kWidth;
  if (panels < kGroupPanels || g.rows < kFewestRows || g.depth < kPieceDepth / 2 || g.a_offsets != nullptr)
    return 0;
  const int64_t cuts = ceil_div(g.depth, kPieceDepth);
  if (g.rows > kMostRows || g.rows * g.segments * cuts > kMostMasks || !has_enough_zeros(g)) return 0;

  const FlushDenormals flush;
  const auto start_of = [&](int64_t cut) {
    return g.depth % kPieceDepth == 0 ? cut * kPieceDepth : g.depth * cut / cuts;
  };
  uint64_t masks[kMostMasks];
  alignas(64) float partial[kMostRows * kMostVectors * kLanes];
  for (int64_t row = 0; row < g.rows; ++row) {
    for (int64_t segment = 0; segment < g.segments; ++segment) {
      for (int64_t cut = 0; cut < cuts; ++cut) {
        masks[(segment * cuts + cut) * g.rows + row] =
            nonzeros(row_of(g, row, segment) + start_of(cut), start_of(cut + 1) - start_of(cut));
      }
    }
  }

  // Panels that are left over join the groups, up to twelve vectors.
  const int64_t groups = panels / kGroupPanels;
  const int64_t done = std::min(panels, groups * kMostVectors / kPanelVectors);
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = done * group / groups;
    const int64_t last = done * (group + 1) / groups;
    const int64_t vectors = (last - first) * kPanelVectors;
    const auto run = vectors == 8 ? run_piece<8> : (vectors == 10 ? run_piece<10> : run_piece<12>);
    const float* b = g.b.data + first * g.b.panel_stride;
    const float* next_group =
        last * kWidth < g.columns || g.next_b == nullptr ? g.b.data + last * g.b.panel_stride : g.next_b;
    for (int64_t index = 0; index < g.segments * cuts; ++index) {
      const int64_t cut = index % cuts;
      const int64_t depth = start_of(cut + 1) - start_of(cut);
      const bool finishes = index + 1 == g.segments * cuts;
      run(g, {index / cuts, start_of(cut), depth, masks + index * g.rows, first * kWidth, b,
              finishes ? next_group : b + depth * kWidth, partial, index == 0, finishes});
      b += depth * kWidth;
    }
  }
  return done * kWidth;
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(multiply_if_sparse);

void gemm_skipping_zeros(const Gemm& product) {
  const int64_t done = HWY_DYNAMIC_DISPATCH(multiply_if_sparse)(product);
  if (done == 0) return gemm(product);
  if (done == product.columns) return;
  Gemm rest = product;
  rest.columns -= done;
  rest.b = product.b.from(0, done);
  rest.c += done;
  rest.finish = product.finish.from(0, done);
  gemm(rest);
}

}  // namespace sardonyx::cpu
#endif
