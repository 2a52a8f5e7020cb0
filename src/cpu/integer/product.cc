// IntegerProduct. A worker packs a block of rows once, gathering them first if they are a convolution's
// windows. Then for each strip of columns it makes the sums in its L1 cache, and finishes them into the
// output.

#include <algorithm>
#include <cstring>

#include "base/scalar.h"
#include "cpu/image/geometry.h"
#include "cpu/integer/stages.h"
#include "cpu/integer/weights.h"
#include "cpu/integer/winograd.h"
#include "cpu/kernels/copy.h"
#include "cpu/product_blocks.h"
#include "ops/quantize.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

using enum IntegerProduct::Input;

/// What is known at compile time.
struct IntegerPlan {
  EpiloguePlan epilogue;
  bool signed_weights = false;
  std::shared_ptr<const PackedWeights> packed;  // either or neither of these two
  std::shared_ptr<const int32_t> depthwise;
};

Geometry geometry_of(const Binding& b) {
  return Geometry::of(*b.attrs<IntegerProduct>().window, b.in(kX).shape,
                      std::span(b.in(kWeights).shape).subspan(2));
}

/// Some consecutive outputs whose windows have `taps` inside the input, each `stride` pixels after the last.
struct Windows {
  int64_t row;  ///< Of the first, among the pixels that were asked for.
  int64_t count;
  Interval taps;           ///< Counted over all axes.
  const std::byte* pixel;  ///< Under the first output's first tap.
};

/// Visits each meeting of one of the output `pixels` with the input, once.
void for_each_window(const Geometry& geometry, const std::byte* input, Interval pixels, SourceLine* room,
                     FunctionRef<void(const Windows&)> visit) {
  const Axis& x = geometry.x();
  geometry.for_each_line(pixels, [&](int64_t line, Interval outputs, int64_t done) {
    const std::span<const SourceLine> sources = geometry.sources(line, {input, geometry.line_size()}, room);
    const Interval interior = x.interior().within(outputs);
    for (int64_t o = outputs.first; o < outputs.last;) {
      const int64_t count = o == interior.first ? std::max<int64_t>(interior.size(), 1) : 1;
      const Interval taps = x.taps_inside(o);
      const int64_t offset = (x.start(o) + taps.first * x.dilation) * geometry.channels;
      for (const SourceLine& source : sources.first(taps.size() > 0 ? sources.size() : 0)) {
        visit({done + o - outputs.first,
               count,
               {source.tap * x.taps + taps.first, source.tap * x.taps + taps.last},
               static_cast<const std::byte*>(source.data) + offset});
      }
      o += count;
    }
  });
}

class MatrixProduct {
 public:
  MatrixProduct(Binding& b, const IntegerWeights& weights, const EpiloguePlan& epilogue)
      : weights_(weights),
        is_stack_(!b.attrs<IntegerProduct>().window),
        rows_(b.bare_out().size / layout().matrices / layout().columns),
        flip_(flip_of(b.in(kX).dtype)),
        blocks_({layout().matrices, rows_, layout().columns, layout().depth}, b.threads(), false),
        stages_(b, epilogue),
        workers_(b.scratch(static_cast<size_t>(b.threads()) * sizeof(Worker))),
        rows_room_(b.worker_scratch(packed_rows_bytes(blocks_.most_rows(), layout().depth))),
        sums_(b, blocks_.most_rows() * kStripColumns) {
    if (!is_stack_ && layout().depth > 0 && !(geometry_ = geometry_of(b))->is_pointwise()) {
      sources_ = {b, geometry_->most_sources()};
      patches_ = {b, checked_mul(blocks_.most_rows(), layout().depth)};
    } else {
      geometry_.reset();
    }
    b.report("integer", 2.0 * static_cast<double>(b.bare_out().size) * static_cast<double>(layout().depth));
  }

  void operator()(const Call& call) const {
    const WeightRange range = weights_.load(call);
    auto* workers = call.scratch<Worker>(workers_);
    std::fill_n(workers, call.team.size(), Worker{});
    blocks_.for_each(call.team, [&](int64_t index, int worker) {
      const int64_t matrix = blocks_.product(index);
      const Block block = blocks_[index];
      Worker& own = workers[worker];
      if (own.first_row != matrix * rows_ + block.row) {
        own = {matrix * rows_ + block.row,
               pack_integer_rows(rows_of(call, worker, matrix, block), range, layout().columns,
                                 call.worker_scratch(worker, rows_room_))};
      }
      for (int64_t done = 0; done < block.columns; done += kStripColumns) {
        run_strip(
            call, worker, own.rows, matrix,
            {block.row, block.rows, block.column + done, std::min(kStripColumns, block.columns - done)});
      }
    });
    stages_.after_all(call);
  }

 private:
  /// The rows that a worker packed last, which its next block mostly shares.
  struct alignas(kAlignment) Worker {
    int64_t first_row = -1;
    PackedRows rows;
  };

  const WeightLayout& layout() const { return weights_.layout(); }

  IntegerRows rows_of(const Call& call, int worker, int64_t matrix, const Block& block) const {
    const int64_t depth = layout().depth;
    IntegerRows rows{call.in<uint8_t>(kX), depth, block.rows, depth, flip_, stages_.x_zero(call) + flip_};
    if (geometry_) {
      rows.data = reinterpret_cast<const uint8_t*>(gather_patches(call, worker, matrix, block));
    } else if (is_stack_) {
      rows.data += (matrix * rows_ + block.row) * depth;
    } else {
      rows.stride *= layout().matrices;
      rows.data += block.row * rows.stride + matrix * depth;
    }
    return rows;
  }

  const std::byte* gather_patches(const Call& call, int worker, int64_t group, const Block& block) const {
    const Axis& x = geometry_->x();
    const int64_t depth = layout().depth;
    const int64_t width = depth / layout().taps;
    const int64_t pixel = geometry_->channels;
    std::byte* patches = patches_(call, worker);
    if (std::ranges::any_of(geometry_->axes,
                            [](const Axis& axis) { return axis.before > 0 || axis.after > 0; })) {
      std::memset(patches, stages_.x_zero(call), static_cast<size_t>(block.rows * depth));
    }
    const auto copy = [&](const Windows& windows) {
      const CopyAxis outputs{windows.count, x.stride * pixel, depth};
      const CopyBlock part =
          x.dilation * pixel == width
              ? CopyBlock{windows.taps.size() * width, {}, outputs}
              : CopyBlock{width, outputs, {windows.taps.size(), x.dilation * pixel, width}};
      block_copier(part)(part, windows.pixel + group * width,
                         patches + windows.row * depth + windows.taps.first * width);
    };
    for_each_window(*geometry_, call.in(kX), {block.row, block.row + block.rows}, sources_(call, worker),
                    copy);
    return patches;
  }

  /// With x = packed x + centre and w - w_zero = packed w - z, the sum of (x - x_zero)(w - w_zero) is that of
  /// the packed values, less z times the row's sum, plus (centre - x_zero) times the sum of (packed w - z).
  void run_strip(const Call& call, int worker, const PackedRows& rows, int64_t matrix, Block block) const {
    const std::byte* packed = weights_.data(call);
    int32_t* sums = sums_(call, worker);
    multiply_strip(rows, layout().panels(packed, matrix, block.column), block.columns, sums);

    const WeightLayout::Column* columns = layout().column_facts(packed, matrix) + block.column;
    StripFinish finish;
    weights_.read_zeros(call, matrix, block.column, block.columns, finish.weight_zeros);
    const auto shift = static_cast<uint32_t>(rows.centre - stages_.x_zero(call) - flip_);
    const auto depth = static_cast<uint32_t>(layout().depth);
    int32_t any_zero = 0;
    for (int64_t c = 0; c < block.columns; ++c) {
      any_zero |= finish.weight_zeros[c];
      finish.column_terms[c] =
          static_cast<int32_t>(shift * (columns[c].sum - depth * finish.weight_zeros[c]));
    }
    if (any_zero != 0) finish.row_sums = rows.sums;
    if (is_stack_) block.row += matrix * rows_;
    if (!is_stack_) block.column += matrix * layout().columns;
    stages_.finish(call, worker, finish, sums, block);
  }

  IntegerWeights weights_;
  bool is_stack_;  // or else the matrices are groups, which lie side by side
  int64_t rows_;
  uint8_t flip_;
  ProductBlocks blocks_;
  IntegerStages stages_;
  size_t workers_;
  size_t rows_room_;
  WorkerArray<int32_t> sums_;
  std::optional<Geometry> geometry_;  // unless the rows are used where they lie
  WorkerArray<SourceLine> sources_;
  WorkerArray<std::byte> patches_;
};

class DepthwiseProduct {
 public:
  DepthwiseProduct(Binding& b, const IntegerPlan& plan)
      : weights_(plan.depthwise.get()),
        geometry_(geometry_of(b)),
        is_signed_(b.in(kX).dtype == DType::kInt8),
        stages_(b, plan.epilogue),
        sums_(b, kRows * kStripColumns),
        sources_(b, geometry_.most_sources()),
        table_(b, checked_mul(kRows, geometry_.taps())),
        padding_(b.scratch(static_cast<size_t>(geometry_.channels))) {
    b.report("integer depthwise",
             2.0 * static_cast<double>(b.bare_out().size) * static_cast<double>(geometry_.taps()));
  }

  void operator()(const Call& call) const {
    std::memset(call.scratch(padding_), stages_.x_zero(call), static_cast<size_t>(geometry_.channels));
    const int64_t grain = ceil_div(int64_t{32768}, geometry_.channels * geometry_.taps());
    call.team.for_ranges(geometry_.output_pixels(), std::max<int64_t>(grain, 16),
                         [&](int64_t begin, int64_t end, int worker) {
                           for (int64_t first = begin; first < end; first += kRows)
                             run_pixels(call, worker, {first, std::min(first + kRows, end)});
                         });
    stages_.after_all(call);
  }

 private:
  static constexpr int64_t kRows = 32;

  void run_pixels(const Call& call, int worker, Interval pixels) const {
    const int64_t taps = geometry_.taps();
    const int64_t channels = geometry_.channels;
    const int64_t stride = geometry_.x().stride * channels;
    const int64_t dilation = geometry_.x().dilation * channels;
    const uint8_t** table = table_(call, worker);
    std::fill_n(table, pixels.size() * taps, call.scratch<uint8_t>(padding_));
    for_each_window(geometry_, call.in(kX), pixels, sources_(call, worker), [&](const Windows& windows) {
      for (int64_t tap = 0; tap < windows.taps.size(); ++tap) {
        const auto* pixel = reinterpret_cast<const uint8_t*>(windows.pixel) + tap * dilation;
        const uint8_t** entry = table + windows.row * taps + windows.taps.first + tap;
        for (int64_t i = 0; i < windows.count; ++i) entry[i * taps] = pixel + i * stride;
      }
    });

    const auto zero = static_cast<uint32_t>(stages_.x_zero(call));
    for (int64_t channel = 0; channel < channels; channel += kStripColumns) {
      const Block block{pixels.first, pixels.size(), channel, std::min(kStripColumns, channels - channel)};
      const int32_t* weights = weights_ + channel * (taps + 1);
      sum_depthwise({table, block.rows, taps, channel, block.columns, is_signed_, weights},
                    sums_(call, worker));
      StripFinish finish;
      for (int64_t c = 0; c < kStripColumns; ++c) {
        finish.column_terms[c] = static_cast<int32_t>(-zero * weights[taps * kStripColumns + c]);
      }
      stages_.finish(call, worker, finish, sums_(call, worker), block);
    }
  }

  const int32_t* weights_;
  Geometry geometry_;
  bool is_signed_;
  IntegerStages stages_;
  WorkerArray<int32_t> sums_;
  WorkerArray<SourceLine> sources_;
  WorkerArray<const uint8_t*> table_;
  size_t padding_;
};

Step bind_product(Binding& b, const IntegerPlan& plan) {
  if (plan.depthwise != nullptr) return DepthwiseProduct(b, plan);
  const auto& op = b.attrs<IntegerProduct>();
  const IntegerWeights weights(b, plan.packed.get(), plan.signed_weights);
  if (op.window && WinogradProduct::is_quicker(geometry_of(b), op, weights.layout().columns)) {
    return WinogradProduct(b, geometry_of(b), weights, plan.epilogue);
  }
  return MatrixProduct(b, weights, plan.epilogue);
}

/// Whether the input is known to have nothing below its zero point, as after a Relu.
bool is_one_sided(const Preparation& p) {
  const int lowest = range_of(p.in(kX).dtype).low;
  if (!p.has(kXZero)) return lowest == 0;
  return p.constant(kXZero) != nullptr && load_int(p.constant(kXZero)->tensor(), 0) == lowest;
}

Kernel prepare_product(Preparation& p) {
  const auto& op = p.attrs<IntegerProduct>();
  IntegerPlan plan{EpiloguePlan(p), takes_signed_weights() && is_one_sided(p)};
  if (const auto& weights = p.constant(kWeights); weights != nullptr && weights->size() > 0) {
    const WeightLayout layout(op, weights->dtype(), weights->shape(), plan.signed_weights);
    const Constant* zeros = p.has(kWeightsZero) ? p.constant(kWeightsZero).get() : nullptr;
    if (op.groups > 1 && layout.columns == 1 && layout.depth == layout.taps &&
        p.has(kWeightsZero) == (zeros != nullptr)) {
      plan.depthwise = pack_depthwise(p.weights(), *weights, zeros);
    } else {
      plan.packed = pack_constant(p.weights(), layout, weights);
    }
    p.consume(kWeights);
  }
  return {.bind = [plan](Binding& b) { return bind_product(b, plan); }};
}

}  // namespace

KernelTable integer_kernels() {
  const auto gives_floats = [](const Node& node) { return node.output()->type.dtype == DType::kFloat32; };
  return {KernelEntry(IntegerProduct::def, prepare_product).with_epilogue(gives_floats)};
}

}  // namespace sardonyx::cpu
