#include "cpu/broadcast_chain.h"

#include <algorithm>

namespace sardonyx::cpu {
namespace {

constexpr size_t kColumns = 0;
constexpr size_t kRows = 1;
/// The additions that are worth handing to another thread.
constexpr int64_t kGrain = 32768;
/// Below this many elements, a tile costs more to set up than to run.
constexpr int64_t kSmallTile = 64;

}  // namespace

ChainRunner runner_for(const Preparation& p, const Chain& chain) {
  SmallVector<DType, 16> dtypes;
  for (size_t i = 0; i < p.input_count(); ++i) dtypes.push_back(p.in(i).dtype);
  return {chain, dtypes};
}

Shape broadcast_shape(std::span<const Operand* const> operands) {
  Shape shape(std::ranges::max(operands, {}, &Operand::rank)->shape.size(), 1);
  for (const Operand* operand : operands) {
    for (int back = 1; back <= operand->rank(); ++back) {
      if (operand->dim(-back) != 1) shape[shape.size() - back] = operand->dim(-back);
    }
  }
  return shape;
}

BroadcastChain::BroadcastChain(const ChainRunner& runner, std::span<const Operand* const> inputs,
                               const Shape& result)
    : runner_(&runner), operand_count_(inputs.size() + 1) {
  merge_axes(inputs, result);

  for (size_t axis = kRows; axis < sizes_.size(); ++axis) total_rows_ *= sizes_[axis];
}

void BroadcastChain::merge_axes(std::span<const Operand* const> inputs, const Shape& result) {
  SmallVector<int64_t, 8> inner(operand_count_, 1);
  SmallVector<int64_t, 8> strides(operand_count_);
  for (int back = 1; back <= std::ssize(result); ++back) {
    const int64_t size = result[result.size() - back];
    if (size == 1) continue;
    bool continues = !sizes_.empty();
    for (size_t i = 0; i < operand_count_; ++i) {
      const bool repeated = i < inputs.size() && (back > inputs[i]->rank() || inputs[i]->dim(-back) == 1);
      strides[i] = repeated ? 0 : inner[i];
      if (!repeated) inner[i] *= size;
      continues = continues && repeated == (stride(sizes_.size() - 1, i) == 0);
    }
    if (continues) {
      sizes_.back() *= size;
    } else {
      sizes_.push_back(size);
      strides_.append(strides);
    }
  }
  if (sizes_.size() > kRows) return;
  sizes_.resize(kRows + 1, 1);
  strides_.resize(sizes_.size() * operand_count_, 0);
}

BroadcastChain& BroadcastChain::in_any_order() {
  if (sizes_[kColumns] * sizes_[kRows] >= kSmallTile) return *this;
  const size_t longest = std::max_element(sizes_.begin() + kRows, sizes_.end()) - sizes_.begin();
  std::swap(sizes_[kRows], sizes_[longest]);
  for (size_t i = 0; i < operand_count_; ++i) {
    std::swap(strides_[kRows * operand_count_ + i], strides_[longest * operand_count_ + i]);
  }
  return *this;
}

void BroadcastChain::run(Team& team, const void* const* inputs, void* out) const {
  const int64_t columns = sizes_[kColumns];
  const int64_t work = total_rows_ * columns * (runner_->cost() + 1);
  if (work == 0) return;
  if (work <= kGrain || team.size() == 1) return run_part({0, total_rows_, 0, columns}, inputs, out);

  if (total_rows_ >= std::min<int64_t>(columns, 8 * team.size())) {
    team.for_ranges(total_rows_, ceil_div(kGrain, work / total_rows_), [&](int64_t begin, int64_t end, int) {
      run_part({begin, end, 0, columns}, inputs, out);
    });
  } else {
    team.for_ranges(
        columns, round_up(ceil_div(kGrain, work / columns), kAlignment),
        [&](int64_t begin, int64_t end, int) { run_part({0, total_rows_, begin, end}, inputs, out); });
  }
}

void BroadcastChain::run_range(const void* const* inputs, int64_t first, int64_t count, void* out) const {
  const int64_t columns = sizes_[kColumns];
  for (int64_t done = 0; done < count;) {
    const int64_t row = (first + done) / columns;
    const int64_t column = (first + done) % columns;
    const int64_t width = std::min(columns - column, count - done);
    const int64_t rows = width == columns ? (count - done) / columns : 1;
    run_part({row, row + rows, column, column + width}, inputs, out, first);
    done += rows * width;
  }
}

void BroadcastChain::run_part(const Part& part, const void* const* inputs, void* out, int64_t origin) const {
  const auto [first_row, last_row, first_column, last_column] = part;
  const size_t result = operand_count_ - 1;
  SmallVector<TileOperand, 8> tile(result);
  SmallVector<int64_t, 16> position(sizes_.size());
  position[kColumns] = first_column;
  for (int64_t axis = kRows, rest = first_row; rest != 0; ++axis) {
    position[axis] = rest % sizes_[axis];
    rest /= sizes_[axis];
  }
  const auto offset = [&](size_t operand) {
    int64_t elements = 0;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) elements += position[axis] * stride(axis, operand);
    return elements;
  };

  for (int64_t row = first_row; row < last_row;) {
    for (size_t i = 0; i < result; ++i) {
      tile[i] = {static_cast<const std::byte*>(inputs[i]) + offset(i) * runner_->input_size(i),
                 stride(kRows, i), stride(kColumns, i) == 0};
    }
    const int64_t rows = std::min(sizes_[kRows] - position[kRows], last_row - row);
    runner_->run(rows, last_column - first_column, tile.data(),
                 static_cast<std::byte*>(out) + (offset(result) - origin) * runner_->result_size(),
                 stride(kRows, result));
    row += rows;
    position[kRows] = 0;
    for (size_t axis = kRows + 1; axis < sizes_.size() && ++position[axis] == sizes_[axis]; ++axis) {
      position[axis] = 0;
    }
  }
}

}  // namespace sardonyx::cpu
