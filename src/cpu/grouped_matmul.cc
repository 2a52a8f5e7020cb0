// The selections are sorted by group, so that each matrix is read once for a whole bundle of rows.

#include <algorithm>
#include <numeric>

#include "cpu/kernels/dot.h"
#include "cpu/packed_matrices.h"
#include "ops/matmul.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

constexpr int64_t kBundleRows = 48;
constexpr int64_t kBlockColumns = 256;

class GroupedProduct {
 public:
  GroupedProduct(Binding& b, const PackedMatrices& weights)
      : weights_(weights),
        transposed_(b.attrs<GroupedMatMul>().transpose_weights),
        dtype_(b.out(0).dtype),
        width_(static_cast<int64_t>(element_size(dtype_))),
        groups_(b.in(1).dim(0)),
        selections_(b.in(2).size),
        per_row_(b.out(0).dim(1)),
        depth_(b.in(0).dim(1)),
        columns_(b.out(0).dim(2)),
        order_(b.scratch(selections_ * sizeof(int64_t))),
        bundles_(b.scratch((selections_ + 1) * sizeof(int64_t))),
        rows_(b.worker_scratch(kBundleRows * depth_ * width_)),
        sums_(b.worker_scratch(kBundleRows * kBlockColumns * width_)) {
    b.report(weights ? "packed" : "plain",
             2.0 * static_cast<double>(b.out(0).size) * static_cast<double>(depth_));
  }

  void operator()(const Call& call) const {
    const int64_t blocks = ceil_div(columns_, kBlockColumns);
    call.team.for_each(bundle(call) * blocks, [&](int64_t task, int worker) {
      const int64_t* starts = call.scratch<int64_t>(bundles_) + task / blocks;
      const int64_t* order = call.scratch<int64_t>(order_);
      multiply(call, worker, {order + starts[0], order + starts[1]}, task % blocks * kBlockColumns);
    });
  }

 private:
  /// Sorts the selections, notes where each bundle starts, and returns the number of bundles.
  int64_t bundle(const Call& call) const {
    const int64_t* groups = call.in<int64_t>(2);
    int64_t* order = call.scratch<int64_t>(order_);
    int64_t* starts = call.scratch<int64_t>(bundles_);
    std::iota(order, order + selections_, 0);
    std::sort(order, order + selections_, [&](int64_t i, int64_t j) { return groups[i] < groups[j]; });
    int64_t count = 0;
    for (int64_t i = 0; i < selections_; ++i) {
      const int64_t group = groups[order[i]];
      require(group >= 0 && group < groups_, "the group index {} is out of range for {} groups", group,
              groups_);
      if (i == 0 || group != groups[order[i - 1]] || i - starts[count - 1] == kBundleRows)
        starts[count++] = i;
    }
    starts[count] = selections_;
    return count;
  }

  void multiply(const Call& call, int worker, std::span<const int64_t> bundle, int64_t column) const {
    const int64_t group = call.in<int64_t>(2)[bundle.front()];
    const int64_t count = std::ssize(bundle);
    const int64_t columns = std::min(kBlockColumns, columns_ - column);
    std::byte* rows = call.worker_scratch(worker, rows_);
    std::byte* sums = call.worker_scratch(worker, sums_);
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(call.in(0) + bundle[i] / per_row_ * depth_ * width_, depth_ * width_,
                  rows + i * depth_ * width_);
    }
    if (weights_) {
      gemm({.rows = count,
            .columns = columns,
            .depth = depth_,
            .a = reinterpret_cast<const float*>(rows),
            .a_stride = depth_,
            .b = weights_[group].from(0, column),
            .c = reinterpret_cast<float*>(sums),
            .c_stride = columns});
    } else {
      StridedMatrix b = transposed_ ? StridedMatrix{nullptr, 1, depth_} : StridedMatrix{nullptr, columns_, 1};
      b.data = call.in(1) + (group * depth_ * columns_ + column * b.column_stride) * width_;
      gemm_plain(dtype_, count, columns, depth_, {rows, depth_, 1}, b, sums, columns);
    }
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(sums + i * columns * width_, columns * width_,
                  call.out(0) + (bundle[i] * columns_ + column) * width_);
    }
  }

  const PackedMatrices& weights_;
  bool transposed_;
  DType dtype_;
  int64_t width_, groups_, selections_, per_row_, depth_, columns_;
  size_t order_, bundles_, rows_, sums_;
};

Kernel prepare_grouped_matmul(Preparation& p) {
  PackedMatrices weights;
  if (const auto& constant = p.constant(1); constant != nullptr && constant->dtype() == DType::kFloat32) {
    const bool transposed = p.attrs<GroupedMatMul>().transpose_weights;
    const Shape& shape = constant->shape();
    weights = PackedMatrices(p.weights(), constant, shape[transposed ? 2 : 1], shape[transposed ? 1 : 2],
                             transposed);
    p.consume(1);
  }
  return {.bind = [weights](Binding& b) -> Step { return GroupedProduct(b, weights); }};
}

}  // namespace

KernelTable grouped_matmul_kernels() { return {{GroupedMatMul::def, prepare_grouped_matmul}}; }

}  // namespace sardonyx::cpu
