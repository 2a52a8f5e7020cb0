#include "cpu/integer/stages.h"

#include <algorithm>

#include "cpu/integer/weights.h"
#include "ops/quantize.h"

namespace sardonyx::cpu {
namespace {

using enum IntegerProduct::Input;

int first_byte(const Call& call, size_t input, DType dtype) {
  return dtype == DType::kInt8 ? *call.in<int8_t>(input) : *call.in<uint8_t>(input);
}

}  // namespace

Rounding rounding_to(DType dtype, int zero, IntegerProduct::Clamp clamp) {
  const auto low = static_cast<float>(range_of(dtype).low - zero);
  const auto high = static_cast<float>(range_of(dtype).high - zero);
  return {std::clamp(clamp.low, low, high), std::clamp(clamp.high, low, high), zero, flip_of(dtype)};
}

IntegerStages::IntegerStages(Binding& binding, const EpiloguePlan& plan)
    : op_(binding.attrs<IntegerProduct>()),
      x_dtype_(binding.in(kX).dtype),
      y_dtype_(binding.bare_out().dtype),
      columns_(binding.bare_out().dim(-1)) {
  for (size_t input = 0; input < sizes_.size(); ++input)
    sizes_.at(input) = binding.has(input) ? binding.in(input).size : 0;
  if (y_dtype_ == DType::kFloat32)
    epilogue_.emplace(plan, binding, columns_, FinishParts{false, false, false});
  if (binding.has(kAddend)) binding.may_overwrite(0, kAddend);
}

int IntegerStages::x_zero(const Call& call) const {
  return sizes_[kXZero] > 0 ? first_byte(call, kXZero, x_dtype_) : 0;
}

template <class T>
void IntegerStages::read_columns(const Call& call, size_t input, const Block& block, T* to) const {
  if (sizes_[input] > 1) {
    std::copy_n(call.in<T>(input) + block.column, block.columns, to);
  } else {
    // Minus zero is the float that changes no sum.
    std::fill_n(to, block.columns, sizes_[input] == 1 ? *call.in<T>(input) : -T{0});
  }
}

void IntegerStages::finish(const Call& call, int worker, StripFinish& f, const int32_t* sums,
                           const Block& block) const {
  using Stage = StripFinish::Stage;
  if (sizes_[kOffset] > 0) {
    uint32_t offsets[kStripColumns];
    read_columns(call, kOffset, block, offsets);
    for (int64_t c = 0; c < block.columns; ++c)
      f.column_terms[c] = static_cast<int32_t>(f.column_terms[c] + offsets[c]);
  }
  const int64_t first = block.row * columns_ + block.column;
  f.stride = columns_;
  f.out = epilogue_ ? reinterpret_cast<std::byte*>(epilogue_->sums(call) + first)
                    : call.out(0) + first * static_cast<int64_t>(element_size(y_dtype_));
  if (sizes_[kScale] > 0) {
    f.last = Stage::kReal;
    read_columns(call, kScale, block, f.scales);
    read_columns(call, kBias, block, f.biases);
  }
  if (sizes_[kYZero] > 0) {
    f.last = Stage::kQuantized;
    f.rounding = rounding_to(y_dtype_, first_byte(call, kYZero, y_dtype_), op_.clamp);
  }
  if (sizes_[kAddend] > 0) {
    const IntegerProduct::Addition& addition = op_.addition;
    f.last = Stage::kTotal;
    f.addend = call.in<uint8_t>(kAddend) + first;
    f.y_scale = addition.y_scale;
    f.addend_scale = addition.addend_scale;
    f.addend_zero = addition.addend_zero;
    f.total_scale = addition.total_scale;
    f.total_rounding = rounding_to(y_dtype_, addition.total_zero, addition.clamp);
  }
  finish_strip(f, sums, block.rows, block.columns);
  if (epilogue_) epilogue_->after_block(call, worker, block);
}

void IntegerStages::after_all(const Call& call) const {
  if (epilogue_) epilogue_->after_all(call);
}

}  // namespace sardonyx::cpu
