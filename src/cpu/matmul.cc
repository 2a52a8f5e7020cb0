#include "ops/matmul.h"

#include <algorithm>
#include <utility>

#include "cpu/epilogue.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/dot.h"
#include "cpu/matmul.h"
#include "cpu/packed_matrices.h"
#include "cpu/prefetch.h"
#include "cpu/product_blocks.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

// Up to this many rows read a run-time B where it lies, as packing it would cost more than it saves.
constexpr int64_t kFewRows = 4;
// More rows than this take several blocks, which then share one packed B.
constexpr int64_t kManyRows = 192;

/// A batched product's sizes. A stack of A times one B is a single product with all of their rows.
struct Products {
  explicit Products(const Binding& b) : attrs(b.attrs<MatMul>()) {
    const Operand& out = b.bare_out();
    const int lead = out.rank() - 2;
    sizes = {out.size_between(0, lead), out.dim(-2), out.dim(-1), b.in(0).dim(attrs.transpose_a ? -2 : -1)};
    if (sizes.rows == 1 || sizes.depth == 1) attrs.transpose_a = false;
    if (!attrs.transpose_a && b.in(1).size_between(0, b.in(1).rank() - 2) == 1) {
      sizes.rows *= std::exchange(sizes.batch, 1);
      return;
    }
    std::array<int64_t, 2> matrices = {1, 1};
    for (int back = 3; back <= out.rank(); ++back) {
      Axis axis{out.dim(-back)};
      for (size_t i = 0; i < 2; ++i) {
        const bool repeats = back > b.in(i).rank() || b.in(i).dim(-back) == 1;
        if (!repeats) axis.strides.at(i) = std::exchange(matrices.at(i), matrices.at(i) * axis.size);
      }
      if (axis.size > 1) axes.push_back(axis);
    }
  }

  /// Which matrix of the operand a product takes.
  int64_t matrix(size_t operand, int64_t product) const {
    int64_t index = 0;
    for (const Axis& axis : axes) {
      index += product % axis.size * axis.strides[operand];
      product /= axis.size;
    }
    return index;
  }

  double flops() const {
    return 2.0 * static_cast<double>(sizes.batch * sizes.rows * sizes.columns) *
           static_cast<double>(sizes.depth);
  }

  struct Axis {
    int64_t size = 1;
    std::array<int64_t, 2> strides{};
  };

  MatMul attrs;
  ProductBlocks::Sizes sizes{};
  SmallVector<Axis, 3> axes;  // the last first
};

Step bind_plain(Binding& b) {
  const Products p(b);
  b.report("plain", p.flops());
  return [p, blocks = ProductBlocks(p.sizes, b.threads(), true), dtype = b.out(0).dtype](const Call& call) {
    blocks.for_each(call.team, [&](int64_t index, int /*worker*/) {
      const auto [batch, rows, columns, depth] = p.sizes;
      const auto width = static_cast<int64_t>(element_size(dtype));
      const int64_t product = blocks.product(index);
      const Block block = blocks[index];
      StridedMatrix left =
          p.attrs.transpose_a ? StridedMatrix{nullptr, 1, rows} : StridedMatrix{nullptr, depth, 1};
      StridedMatrix right =
          p.attrs.transpose_b ? StridedMatrix{nullptr, 1, depth} : StridedMatrix{nullptr, columns, 1};
      left.data = call.in(0) + (p.matrix(0, product) * rows * depth + block.row * left.row_stride) * width;
      right.data =
          call.in(1) + (p.matrix(1, product) * depth * columns + block.column * right.column_stride) * width;
      gemm_plain(dtype, block.rows, block.columns, depth, left, right,
                 call.out(0) + ((product * rows + block.row) * columns + block.column) * width, columns);
    });
  };
}

class FloatProduct {
 public:
  FloatProduct(Binding& b, const EpiloguePlan& plan, const PackedMatrices& weights)
      : p_(b),
        weights_(weights),
        method_(choose_method()),
        blocks_(p_.sizes, b.threads(), method_ == Method::kPackAsItGoes, p_.attrs.transpose_a),
        b_matrices_(b.in(1).size_between(0, b.in(1).rank() - 2)),
        epilogue_(plan, b, p_.sizes.columns,
                  method_ == Method::kDots ? FinishParts{false, false, false} : FinishParts{}) {
    const auto floats = [&](int64_t count) {
      return b.worker_scratch(static_cast<size_t>(count) * sizeof(float));
    };
    if (p_.attrs.transpose_a) rows_scratch_ = floats(blocks_.most_rows() * (blocks_.depth_step() + kRowGap));
    if (method_ == Method::kPackFirst)
      panel_scratch_ = b.scratch(b_matrices_ * packed_size(p_.sizes.depth, p_.sizes.columns) * sizeof(float));
    if (method_ == Method::kPackAsItGoes) panel_scratch_ = floats(blocks_.depth_step() * kPackedColumns);
    constexpr std::array kNames = {"packed", "packed first", "packed as it goes", "in place", "dot products"};
    b.report(kNames.at(static_cast<size_t>(method_)), p_.flops());
  }

  void operator()(const Call& call) const {
    if (method_ == Method::kPackFirst) pack_all(call);
    blocks_.for_each(call.team, [&](int64_t index, int worker) { run_block(call, index, worker); });
    epilogue_.after_all(call);
  }

 private:
  /// How B is read.
  enum class Method : uint8_t { kPacked, kPackFirst, kPackAsItGoes, kInPlace, kDots };

  // A whole number of panels for every instruction set, and of cache lines.
  static constexpr int64_t kPackedColumns = 64;
  // Rows of a B in place that are read side by side, few enough for the CPU's prefetcher to follow.
  static constexpr int64_t kStreams = 16;

  // Keeps the rows of a copy of A from meeting in one set of the cache.
  static constexpr int64_t kRowGap = 16;

  Method choose_method() const {
    if (weights_) return Method::kPacked;
    if (p_.sizes.rows > kManyRows && p_.sizes.columns > 1) return Method::kPackFirst;
    if (p_.attrs.transpose_a) return Method::kPackAsItGoes;
    if (p_.sizes.columns == 1) return Method::kDots;
    if (p_.sizes.rows > kFewRows) return Method::kPackAsItGoes;
    return p_.attrs.transpose_b ? Method::kDots : Method::kInPlace;
  }

  Panels panels(const Call& call, int64_t matrix) const {
    if (weights_) return weights_[matrix];
    return Panels::packed(
        call.scratch<float>(panel_scratch_) + matrix * packed_size(p_.sizes.depth, p_.sizes.columns),
        p_.sizes.depth);
  }

  /// The part of one of B's matrices from (k, column) on.
  void pack(const float* b, int64_t k, int64_t column, int64_t depth, int64_t columns, float* to,
            int64_t panel_stride) const {
    if (p_.attrs.transpose_b) {
      pack_columns(b + column * p_.sizes.depth + k, p_.sizes.depth, depth, columns, to, panel_stride);
    } else {
      pack_rows(b + k * p_.sizes.columns + column, p_.sizes.columns, depth, columns, to, panel_stride);
    }
  }

  /// In bands of B's own rows, so that it is read in order.
  void pack_all(const Call& call) const {
    const int64_t depth = p_.sizes.depth;
    const int64_t columns = p_.sizes.columns;
    const int64_t band = panel_width();
    const int64_t bands = ceil_div(p_.attrs.transpose_b ? columns : depth, band);
    constexpr int64_t kFloatsWorthSharing = 16 * 1024;
    const int64_t grain = kFloatsWorthSharing / (1 + band * (p_.attrs.transpose_b ? depth : columns));
    call.team.for_ranges(b_matrices_ * bands, grain, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t k = p_.attrs.transpose_b ? 0 : i % bands * band;
        const int64_t column = p_.attrs.transpose_b ? i % bands * band : 0;
        const Panels to = panels(call, i / bands).from(k, column);
        float* scratch = call.scratch<float>(panel_scratch_);
        pack(call.in<float>(1) + i / bands * depth * columns, k, column,
             p_.attrs.transpose_b ? depth : std::min(band, depth - k),
             p_.attrs.transpose_b ? std::min(band, columns - column) : columns, scratch + (to.data - scratch),
             to.panel_stride);
      }
    });
  }

  void run_block(const Call& call, int64_t index, int worker) const {
    const auto [batch, rows, columns, depth] = p_.sizes;
    const int64_t product = batch == 1 ? 0 : blocks_.product(index);
    const Block block = blocks_[index];
    const Block in_result = {product * rows + block.row, block.rows, block.column, block.columns};
    const float* a = call.in<float>(0) + p_.matrix(0, product) * rows * depth;
    const float* b = weights_ ? nullptr : call.in<float>(1) + p_.matrix(1, product) * depth * columns;
    Gemm g{.rows = block.rows,
           .columns = block.columns,
           .a_stride = depth,
           .c = epilogue_.sums(call) + in_result.row * columns + block.column,
           .c_stride = columns};

    if (method_ == Method::kDots) {
      multiply_by_dots(g, a + block.row * depth, b + block.column * depth);
    } else {
      for (int64_t k = 0; k == 0 || k < depth; k += blocks_.depth_step()) {
        g.depth = std::min(blocks_.depth_step(), depth - k);
        g.accumulate = k > 0;
        const bool last = k + g.depth == depth;
        if (last) g.finish = epilogue_.finish(call).from(in_result.row, block.column);
        set_rows(g, a, block.row, k, call.worker_scratch<float>(worker, rows_scratch_));
        if (method_ == Method::kPacked || method_ == Method::kPackFirst) {
          const Panels all = panels(call, p_.matrix(1, product));
          g.b = all.from(k, block.column);
          const int64_t next = block.column + block.columns;
          g.next_b =
              (last ? all.from(0, next < columns ? next : 0) : all.from(k + g.depth, block.column)).data;
          gemm(g);
        } else if (method_ == Method::kInPlace) {
          multiply_in_place(g, b + k * columns + block.column);
        } else {
          multiply_while_packing(g, b, k, block.column, call.worker_scratch<float>(worker, panel_scratch_));
        }
      }
    }
    epilogue_.after_block(call, worker, in_result);
  }

  void set_rows(Gemm& g, const float* a, int64_t row, int64_t k, float* scratch) const {
    if (!p_.attrs.transpose_a) {
      g.a = a + row * p_.sizes.depth + k;
      return;
    }
    constexpr int64_t kBytes = sizeof(float);
    g.a_stride = g.depth + kRowGap;
    // A few rows of the source at a time, while the next are on their way.
    constexpr int64_t kStep = 16;
    const int64_t stride = p_.sizes.rows;
    for (int64_t done = 0; done < g.depth; done += kStep) {
      const float* from = a + (k + done) * stride + row;
      for (int64_t i = kStep; i < std::min(2 * kStep, g.depth - done); ++i)
        prefetch(from + i * stride, g.rows);
      const CopyBlock block{kBytes,
                            {g.rows, kBytes, g.a_stride * kBytes},
                            {std::min(kStep, g.depth - done), stride * kBytes, kBytes}};
      block_copier(block)(block, reinterpret_cast<const std::byte*>(from),
                          reinterpret_cast<std::byte*>(scratch + done));
    }
    g.a = scratch;
  }

  void multiply_by_dots(const Gemm& g, const float* a, const float* b) const {
    const int64_t depth = p_.sizes.depth;
    if (p_.sizes.columns == 1) return dot_rows(a, depth, g.rows, depth, b, g.c);
    // Some columns at a time, so that the later rows find them in cache.
    const int64_t step = g.rows == 1 ? g.columns : 8;
    for (int64_t column = 0; column < g.columns; column += step) {
      for (int64_t row = 0; row < g.rows; ++row) {
        dot_rows(b + column * depth, depth, std::min(step, g.columns - column), depth, a + row * depth,
                 g.c + row * g.c_stride + column);
      }
    }
  }

  static Gemm some_columns(Gemm g, int64_t first, int64_t count) {
    g.columns = count;
    g.c += first;
    g.finish = g.finish.from(0, first);
    return g;
  }

  void multiply_in_place(const Gemm& g, const float* b) const {
    const int64_t stride = p_.sizes.columns;
    const int64_t whole = g.columns / vector_width() * vector_width();
    for (int64_t k = 0; k == 0 || k < g.depth; k += kStreams) {
      Gemm part = g;
      part.a += k;
      part.depth = std::min(kStreams, g.depth - k);
      part.accumulate |= k > 0;
      if (k + part.depth < g.depth) part.finish = {};
      part.b = Panels::in_place(b + k * stride, stride);
      gemm(some_columns(part, 0, whole));
      if (whole == g.columns) continue;
      // The last columns do not fill a vector, which must not reach past the end of B.
      float panel[kStreams * kPackedColumns];
      pack_rows(b + k * stride + whole, stride, part.depth, g.columns - whole, panel, 0);
      part.b = Panels::packed(panel, part.depth);
      gemm(some_columns(part, whole, g.columns - whole));
    }
  }

  void multiply_while_packing(const Gemm& g, const float* b, int64_t k, int64_t first_column,
                              float* scratch) const {
    for (int64_t column = 0; column < g.columns; column += kPackedColumns) {
      Gemm part = some_columns(g, column, std::min(kPackedColumns, g.columns - column));
      part.b = Panels::packed(scratch, g.depth);
      pack(b, k, first_column + column, g.depth, part.columns, scratch, part.b.panel_stride);
      gemm(part);
    }
  }

  Products p_;
  const PackedMatrices& weights_;
  Method method_;
  ProductBlocks blocks_;
  int64_t b_matrices_;
  Epilogue epilogue_;
  size_t rows_scratch_ = 0;
  size_t panel_scratch_ = 0;
};

Kernel prepare_matmul(Preparation& p) {
  if (p.in(0).dtype != DType::kFloat32) return {.bind = bind_plain};
  PackedMatrices weights;
  if (const auto& constant = p.constant(1)) {
    const bool transposed = p.attrs<MatMul>().transpose_b;
    const int64_t depth = p.in(1).dim(transposed ? -1 : -2).value();
    const int64_t columns = p.in(1).dim(transposed ? -2 : -1).value();
    if (columns > 1) {
      weights = PackedMatrices(p.weights(), constant, depth, columns, transposed);
      p.consume(1);
    }
  }
  return {.bind = [weights, plan = EpiloguePlan(p)](Binding& b) -> Step {
    return FloatProduct(b, plan, weights);
  }};
}

}  // namespace

bool matmul_takes_narrow(const Node& node, size_t input) {
  if (!node.op.is<MatMul>() || input != 1 || node.input(1)->constant == nullptr) return false;
  const Type& b = node.input(1)->type;
  return bit_width(b.dtype) == 16 && b.dim(node.op.attrs<MatMul>().transpose_b ? -2 : -1).value() > 1 &&
         gemm_takes_narrow();
}

KernelTable matmul_kernels() {
  return {KernelEntry(MatMul::def, prepare_matmul).with_epilogue([](const Node& node) {
    return node.input(0)->type.dtype == DType::kFloat32;
  })};
}

}  // namespace sardonyx::cpu
