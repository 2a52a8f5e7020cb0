#include "cpu/fast_matmul.h"

#include <algorithm>

#include "cpu/kernels/copy.h"
#include "cpu/kernels/round_rows.h"
#include "cpu/product_blocks.h"
#include "ops/matmul.h"

namespace sardonyx::cpu {
namespace {

// Below these, rounding A costs what the product saves.
constexpr int64_t kLeastDepth = 64;
constexpr int64_t kLeastColumns = 64;
// The error grows with the depth.
constexpr int64_t kMostDepth = 16 * 1024;
// The columns that are read and rounded together: a whole number of panels.
constexpr int64_t kBand = 128;

struct RoundedWeights {
  int64_t depth, columns;
  std::shared_ptr<void> memory;

  float* band(int64_t column) const {
    return static_cast<float*>(memory.get()) + column * rounded_size(depth);
  }
  Panels from(int64_t column) const {
    return {band(column), panel_width(), panel_width() * rounded_size(depth), DType::kInt16};
  }
};

/// Reads `count` columns of [depth, columns] as rows.
void read_columns(const Constant& weights, int64_t first, int64_t count, float* rows) {
  const int64_t depth = weights.shape()[0];
  constexpr int64_t kBytes = sizeof(float);
  constexpr int64_t kStep = 16;
  for (int64_t k = 0; k < depth; k += kStep) {
    const int64_t height = std::min(kStep, depth - k);
    std::array<float, kStep * kBand> piece;
    for (int64_t i = 0; i < height; ++i)
      weights.read((k + i) * weights.shape()[1] + first, count, piece.data() + i * kBand);
    const CopyBlock block{kBytes, {count, kBytes, depth * kBytes}, {height, kBand * kBytes, kBytes}};
    block_copier(block)(block, reinterpret_cast<const std::byte*>(piece.data()),
                        reinterpret_cast<std::byte*>(rows + k));
  }
}

void round_band(const Constant& weights, bool transposed, int64_t column, const RoundedWeights& to) {
  const int64_t count = std::min(kBand, to.columns - column);
  const int64_t size = rounded_size(to.depth);
  const auto rows = std::make_unique_for_overwrite<float[]>(static_cast<size_t>(count * (to.depth + size)));
  if (transposed) {
    weights.read(column * to.depth, count * to.depth, rows.get());
  } else {
    read_columns(weights, column, count, rows.get());
  }
  float* rounded = rows.get() + count * to.depth;
  round_rows(rows.get(), count, to.depth, rounded, size);
  pack_columns(rounded, size, size, count, to.band(column), size * panel_width());
}

Step bind_product(Binding& b, const RoundedWeights& weights, const EpiloguePlan& plan) {
  const int64_t rows = b.bare_out().size / weights.columns;
  const int64_t stride = round_up(rounded_size(weights.depth), 16);
  b.report("int16", 2.0 * static_cast<double>(b.bare_out().size) * static_cast<double>(weights.depth));
  return [&weights, rows, stride, scratch = b.scratch(static_cast<size_t>(rows * stride) * sizeof(float)),
          blocks = ProductBlocks({1, rows, weights.columns, weights.depth}, b.threads(), false),
          epilogue = Epilogue(plan, b, weights.columns)](const Call& call) {
    constexpr int64_t kFloatsWorthSharing = 16 * 1024;
    float* rounded = call.scratch<float>(scratch);
    call.team.for_ranges(rows, kFloatsWorthSharing / weights.depth,
                         [&](int64_t begin, int64_t end, int /*worker*/) {
                           round_rows(call.in<float>(0) + begin * weights.depth, end - begin, weights.depth,
                                      rounded + begin * stride, stride);
                         });
    blocks.for_each(call.team, [&](int64_t index, int worker) {
      const Block block = blocks[index];
      const int64_t next = block.column + block.columns;
      gemm({.rows = block.rows,
            .columns = block.columns,
            .depth = rounded_size(weights.depth) - 1,
            .a = rounded + block.row * stride,
            .a_stride = stride,
            .b = weights.from(block.column),
            .c = epilogue.sums(call) + block.row * weights.columns + block.column,
            .c_stride = weights.columns,
            .finish = epilogue.finish(call).from(block.row, block.column),
            .next_b = weights.band(next < weights.columns ? next : 0)});
      epilogue.after_block(call, worker, block);
    });
    epilogue.after_all(call);
  };
}

}  // namespace

std::optional<Kernel> prepare_fast_matmul(Preparation& p) {
  const auto* attrs = p.operation().op.as<MatMul>();
  if (attrs == nullptr || attrs->transpose_a || !gemm_takes_rounded()) return std::nullopt;
  const std::shared_ptr<const Constant>& constant = p.constant(1);
  if (constant == nullptr || constant->dtype() != DType::kFloat32 || constant->shape().size() != 2)
    return std::nullopt;
  const bool transposed = attrs->transpose_b;
  RoundedWeights weights{constant->shape()[transposed ? 1 : 0], constant->shape()[transposed ? 0 : 1]};
  if (weights.depth < kLeastDepth || weights.depth > kMostDepth || weights.columns < kLeastColumns)
    return std::nullopt;

  std::shared_ptr<void>& shared = p.weights().shared_form(constant, text("rounded {}", transposed));
  const bool is_first_use = shared == nullptr;
  if (is_first_use) {
    shared = p.weights().allocate(
        static_cast<size_t>(packed_size(rounded_size(weights.depth), weights.columns)) * sizeof(float));
  }
  weights.memory = shared;
  if (is_first_use) {
    p.weights().schedule(ceil_div(weights.columns, kBand),
                         [=](int64_t band) { round_band(*constant, transposed, band * kBand, weights); });
  }
  p.consume(1);
  return Kernel{
      .bind = [weights, plan = EpiloguePlan(p)](Binding& b) { return bind_product(b, weights, plan); }};
}

}  // namespace sardonyx::cpu
