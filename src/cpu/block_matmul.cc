// A few rows read the packed weights as they are, at the speed of memory. Many rows repay turning each panel
// into floats for `gemm`, unless the model lets them be rounded to bytes, which is quicker still.

#include "ops/block_matmul.h"

#include <algorithm>
#include <atomic>

#include "base/scalar.h"
#include "cpu/kernels/block_gemm.h"
#include "cpu/packed_matrices.h"
#include "cpu/product_blocks.h"

namespace sardonyx::cpu {
namespace {

constexpr int64_t kFewRows = 6;

/// The bytes of each row as 32-bit words, filled up with zeros, which pass for floats while they are packed.
std::shared_ptr<const Constant> as_words(const std::shared_ptr<const Constant>& bytes) {
  const int64_t width = bytes->shape()[1];
  const int64_t padded = round_up(width, 4);
  return std::make_shared<Constant>(
      DType::kFloat32, Shape{bytes->shape()[0], padded / 4},
      [=](size_t offset, size_t count, void* destination) {
        const auto first = static_cast<int64_t>(offset);
        const auto end = static_cast<int64_t>(offset + count);
        if (padded == width) return bytes->read(first, end - first, destination);
        const auto place = [&](int64_t at) { return at / padded * width + std::min(at % padded, width); };
        std::vector<uint8_t> dense(static_cast<size_t>(place(end) - place(first)));
        bytes->read(place(first), std::ssize(dense), dense.data());
        auto* out = static_cast<uint8_t*>(destination);
        auto next = dense.begin();
        for (int64_t at = first; at < end; ++at) *out++ = at % padded < width ? *next++ : 0;
      });
}

std::shared_ptr<const Constant> as_floats(const std::shared_ptr<const Constant>& numbers) {
  if (numbers->dtype() == DType::kFloat32) return numbers;
  return std::make_shared<Constant>(
      DType::kFloat32, numbers->shape(), [=](size_t offset, size_t bytes, void* destination) {
        const Tensor piece(numbers->dtype(), {static_cast<int64_t>(bytes / sizeof(float))});
        numbers->read(static_cast<int64_t>(offset / sizeof(float)), piece.size(), piece.data());
        for (int64_t i = 0; i < piece.size(); ++i)
          static_cast<float*>(destination)[i] = static_cast<float>(load_double(piece, i));
      });
}

/// Keeps the memory of the weights.
struct PackedBlocks {
  explicit PackedBlocks(Preparation& p) {
    const auto& op = p.attrs<BlockMatMul>();
    const auto pack = [&](size_t input) {
      const std::shared_ptr<const Constant>& given = p.constant(input);
      ensure(given != nullptr, "block-quantized weights are constant");
      const auto floats = given->dtype() == DType::kUInt8 ? as_words(given) : as_floats(given);
      p.consume(input);
      return matrices.emplace_back(p.weights(), floats, floats->shape()[1], floats->shape()[0], true)[0];
    };
    const bool has_zeros = p.has(BlockMatMul::kZeroPoints);
    weights = {.codes = pack(BlockMatMul::kCodes),
               .scales = pack(BlockMatMul::kScales),
               .zero_points = has_zeros ? pack(BlockMatMul::kZeroPoints) : Panels(),
               .packed_zero_points = has_zeros && p.in(BlockMatMul::kZeroPoints).dtype == DType::kUInt8,
               .bits = op.bits,
               .block = op.block,
               .blocks = ceil_div(op.depth, op.block)};
  }

  std::vector<PackedMatrices> matrices;
  BlockWeights weights;
};

class BlockProduct {
 public:
  BlockProduct(Binding& b, const EpiloguePlan& plan, const BlockWeights& weights)
      : weights_(weights),
        depth_(b.in(0).dim(-1)),
        rows_(b.in(0).size / depth_),
        columns_(b.bare_out().dim(-1)),
        form_(b.attrs<BlockMatMul>().rounds_rows && weights.bits == 4 && has_byte_rows() ? RowForm::kBytes
                                                                                         : RowForm::kFloats),
        direct_(form_ == RowForm::kBytes || rows_ <= kFewRows),
        // A few rows stay together, so that their order of sums is the same on any number of threads.
        blocks_({1, rows_ <= kFewRows ? 1 : rows_, columns_, depth_}, b.threads(), !direct_),
        epilogue_(plan, b, columns_, {!direct_, !direct_, !direct_}),
        readied_size_(direct_ ? readied_size(weights, form_) : 0),
        readied_(b.scratch(static_cast<size_t>(checked_mul(rows_, readied_size_)) * sizeof(float))),
        panel_(b.worker_scratch(static_cast<size_t>(packed_size(kDepthStep, 1)) * sizeof(float))) {
    b.report(!direct_                   ? "dequantized"
             : form_ == RowForm::kBytes ? "8-bit rows"
                                        : "float rows",
             2 * static_cast<double>(b.in(0).size) * static_cast<double>(columns_));
  }

  void operator()(const Call& call) const {
    const bool direct = direct_ && ready_rows(call);
    blocks_.for_each(call.team, [&](int64_t index, int worker) {
      Block block = blocks_[index];
      if (rows_ <= kFewRows) block.rows = rows_;
      float* c = epilogue_.sums(call) + block.row * columns_ + block.column;
      if (direct) {
        multiply_readied(weights_.from(block.column), form_,
                         call.scratch<float>(readied_) + block.row * readied_size_, block.rows, block.columns,
                         c, columns_);
      } else {
        multiply_dequantized(call, block, c, call.worker_scratch<float>(worker, panel_));
      }
      epilogue_.after_block(call, worker, block);
    });
    epilogue_.after_all(call);
  }

 private:
  /// A panel this deep stays in the L1 cache.
  static constexpr int64_t kDepthStep = 256;

  bool ready_rows(const Call& call) const {
    std::atomic<bool> all = true;
    call.team.for_ranges(rows_, 1 + 4096 / depth_, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        float* readied = call.scratch<float>(readied_) + row * readied_size_;
        if (!ready_row(weights_, form_, call.in<float>(0) + row * depth_, depth_, readied)) all = false;
      }
    });
    return all;
  }

  void multiply_dequantized(const Call& call, const Block& block, float* c, float* panel) const {
    const Finish finish = epilogue_.finish(call);
    for (int64_t k = 0; k < depth_; k += kDepthStep) {
      const int64_t depth = std::min(kDepthStep, depth_ - k);
      for (int64_t column = 0; column < block.columns; column += panel_width()) {
        dequantize_panel(weights_.from(block.column + column), k, depth, panel);
        gemm({.rows = block.rows,
              .columns = std::min(panel_width(), block.columns - column),
              .depth = depth,
              .a = call.in<float>(0) + block.row * depth_ + k,
              .a_stride = depth_,
              .b = Panels::packed(panel, depth),
              .c = c + column,
              .c_stride = columns_,
              .accumulate = k > 0,
              .finish = k + depth == depth_ ? finish.from(block.row, block.column + column) : Finish()});
      }
    }
  }

  const BlockWeights& weights_;
  int64_t depth_, rows_, columns_;
  RowForm form_;
  bool direct_;
  ProductBlocks blocks_;
  Epilogue epilogue_;
  int64_t readied_size_;
  size_t readied_, panel_;
};

Kernel prepare_block_matmul(Preparation& p) {
  return {.bind = [packed = std::make_shared<const PackedBlocks>(p), plan = EpiloguePlan(p)](
                      Binding& b) -> Step { return BlockProduct(b, plan, packed->weights); }};
}

}  // namespace

KernelTable block_matmul_kernels() {
  return {
      KernelEntry(BlockMatMul::def, prepare_block_matmul).with_epilogue([](const Node&) { return true; })};
}

}  // namespace sardonyx::cpu
