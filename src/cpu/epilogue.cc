#include "cpu/epilogue.h"

#include <algorithm>

#include "cpu/broadcast_chain.h"

namespace sardonyx::cpu {
namespace {

/// Whether the chain's first instruction takes the sum where nothing else does, and might fit a Finish.
bool starts_with_finish(const Chain& chain) {
  if (chain.empty() || chain.instructions[0].dtype != DType::kFloat32) return false;
  const auto reads_of_sum = [](const Chain::Instruction& instruction) {
    return std::count(instruction.operands.begin(), instruction.operands.begin() + arity(instruction.op.fn),
                      0);
  };
  const Math fn = chain.instructions[0].op.fn;
  return (fn == Math::kAdd || fn == Math::kClamp) && reads_of_sum(chain.instructions[0]) == 1 &&
         std::none_of(chain.instructions.begin() + 1, chain.instructions.end(), reads_of_sum);
}

/// What is left once the first instruction's result has taken the sum's place.
Chain without_first(Chain chain) {
  chain.instructions.erase(chain.instructions.begin());
  for (Chain::Instruction& instruction : chain.instructions) {
    for (uint8_t& operand : instruction.operands) {
      if (operand >= chain.input_count) operand = operand == chain.input_count ? 0 : operand - 1;
    }
  }
  return chain;
}

/// How an operand is addressed by the result's rows and columns, if it can be.
std::optional<TileOperand> as_matrix(const Operand& operand, const Operand& result, int64_t columns) {
  int column_axes = 0;
  for (int64_t product = 1; product < columns;) product *= result.dim(-++column_axes);
  const int64_t width = operand.size_between(std::max(0, operand.rank() - column_axes), operand.rank());
  const int64_t height = operand.size / width;
  if ((width != 1 && width != columns) || (height != 1 && height * columns != result.size))
    return std::nullopt;
  return TileOperand{.row_stride = height == 1 ? 0 : width, .constant_along_row = width != columns};
}

}  // namespace

/// Only shapes decide how much of the head fits a Finish, so there is a runner for each possible rest.
struct EpiloguePlan::Programs {
  std::vector<Chain::Instruction> head;
  std::vector<ChainRunner> rests;  // by the number of instructions taken; none for an empty rest
};

EpiloguePlan::EpiloguePlan(const Preparation& preparation) {
  Chain chain = preparation.operation().epilogue;
  if (chain.empty()) return;
  std::vector<DType> dtypes = {DType::kFloat32};
  for (size_t i = preparation.input_count() - preparation.operation().epilogue_input_count();
       i < preparation.input_count(); ++i) {
    dtypes.push_back(preparation.in(i).dtype);
  }
  auto programs = std::make_shared<Programs>();
  constexpr size_t kLongestHead = 3;
  while (!chain.empty()) {
    programs->rests.emplace_back(chain, dtypes);
    if (programs->head.size() == kLongestHead || !starts_with_finish(chain)) break;
    programs->head.push_back(chain.instructions[0]);
    chain = without_first(chain);
  }
  programs_ = std::move(programs);
}

struct Epilogue::Rest {
  const ChainRunner* runner;
  size_t first_input;
  SmallVector<TileOperand, 8> operands;  // without addresses; empty if the rest runs on whole tensors
  BroadcastChain whole;
};

Epilogue::Epilogue(const EpiloguePlan& plan, Binding& binding, int64_t columns, FinishParts parts)
    : columns_(columns) {
  if (plan.programs_ == nullptr) return;
  const Operand& sums = binding.bare_out();
  const bool same_size = binding.out(0).size == sums.size;
  const size_t taken = same_size ? take_head(*plan.programs_, binding, parts) : 0;
  if (taken == plan.programs_->rests.size()) return;

  in_place_ = same_size && binding.out(0).dtype == DType::kFloat32;
  if (!in_place_) sums_ = binding.scratch(sums.byte_size());
  auto rest = std::make_shared<Rest>(Rest{&plan.programs_->rests[taken], binding.own_input_count()});
  SmallVector<const Operand*, 8> inputs = {&sums};
  for (size_t i = rest->first_input; i < binding.input_count(); ++i) inputs.push_back(&binding.in(i));
  for (const Operand* input : inputs) {
    const std::optional<TileOperand> operand = same_size ? as_matrix(*input, sums, columns) : std::nullopt;
    if (!operand) {
      rest->operands.clear();
      rest->whole = BroadcastChain(*rest->runner, inputs, binding.out(0).shape);
      break;
    }
    rest->operands.push_back(*operand);
  }
  rest_ = std::move(rest);
}

/// Returns how many instructions went into the Finish, whose parts come in a fixed order.
size_t Epilogue::take_head(const EpiloguePlan::Programs& programs, const Binding& binding,
                           FinishParts parts) {
  size_t taken = 0;
  for (const auto& [op, operands, dtype] : programs.head) {
    if (op.fn == Math::kClamp) {
      if (!parts.clamp) break;
      finish_.low = static_cast<float>(op.alpha);
      finish_.high = static_cast<float>(op.beta);
      return taken + 1;
    }
    const size_t input = binding.own_input_count() + std::max(operands[0], operands[1]) - 1;
    const std::optional<TileOperand> term = as_matrix(binding.in(input), binding.bare_out(), columns_);
    if (!term || term->constant_along_row || !(parts.residual || (parts.bias && term->row_stride == 0)))
      break;
    if (parts.bias && term->row_stride == 0) {
      bias_input_ = static_cast<int>(input);
    } else {
      residual_input_ = static_cast<int>(input);
      finish_.residual_stride = term->row_stride;
      parts.residual = false;
    }
    parts.bias = false;
    ++taken;
  }
  return taken;
}

Finish Epilogue::finish(const Call& call) const {
  Finish finish = finish_;
  if (bias_input_ >= 0) finish.bias = call.in<float>(bias_input_);
  if (residual_input_ >= 0) finish.residual = call.in<float>(residual_input_);
  return finish;
}

bool Epilogue::works_on_blocks() const { return rest_ != nullptr && !rest_->operands.empty(); }

void Epilogue::after_block(const Call& call, int /*worker*/, const Block& block) const {
  after_block_at(call, block, sums(call) + block.row * columns_ + block.column, columns_);
}

void Epilogue::after_block_at(const Call& call, const Block& block, float* block_sums, int64_t stride) const {
  if (!works_on_blocks()) return;
  const ChainRunner& runner = *rest_->runner;
  SmallVector<TileOperand, 8> operands = rest_->operands;
  operands[0] = {block_sums, stride};
  for (size_t i = 1; i < operands.size(); ++i) {
    const int64_t offset =
        block.row * operands[i].row_stride + (operands[i].constant_along_row ? 0 : block.column);
    operands[i].data = call.in(rest_->first_input + i - 1) + offset * runner.input_size(i);
  }
  if (in_place_) return runner.run(block.rows, block.columns, operands.data(), block_sums, stride);
  runner.run(block.rows, block.columns, operands.data(),
             call.out(0) + (block.row * columns_ + block.column) * runner.result_size(), columns_);
}

void Epilogue::after_all(const Call& call) const {
  if (rest_ == nullptr || works_on_blocks()) return;
  SmallVector<const void*, 8> inputs = {sums(call)};
  for (size_t i = 1; i < rest_->runner->input_count(); ++i)
    inputs.push_back(call.in(rest_->first_input + i - 1));
  rest_->whole.run(call.team, inputs.data(), call.out(0));
}

}  // namespace sardonyx::cpu
