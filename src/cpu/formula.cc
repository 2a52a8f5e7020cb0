#include "cpu/formula.h"

#include <algorithm>

#include "ops/elementwise.h"

namespace sardonyx::cpu {

Formula::Formula(DType dtype, size_t operand_count, FunctionRef<Val(const Vals&)> expression) {
  Graph graph;
  Builder builder(graph);
  Vals operands;
  for (size_t i = 0; i < operand_count; ++i) operands.push_back(builder.input(Type::tensor(dtype, {})));
  expression(operands);

  std::vector<const Var*> registers(graph.inputs().begin(), graph.inputs().end());
  for (const Node* node : builder.added()) {
    for (const Var* input : node->inputs()) {
      if (input->constant == nullptr) continue;
      registers.push_back(input);
      constants_.push_back(input->constant->tensor());
    }
  }
  const std::vector<DType> dtypes(registers.size(), dtype);
  Chain chain{.input_count = static_cast<int>(registers.size())};
  for (const Node* node : builder.added()) {
    Chain::Instruction instruction{.op = node->op.attrs<Elementwise>().op,
                                   .dtype = node->output()->type.dtype};
    std::ranges::transform(node->inputs(), instruction.operands.begin(), [&](const Var* input) {
      return static_cast<uint8_t>(std::ranges::find(registers, input) - registers.begin());
    });
    chain.instructions.push_back(instruction);
    registers.push_back(node->output());
  }
  runner_ = ChainRunner(chain, dtypes);
}

void Formula::run(int64_t rows, int64_t columns, std::initializer_list<TileOperand> operands, void* out,
                  int64_t out_stride) const {
  if (constants_.empty()) return runner_.run(rows, columns, operands.begin(), out, out_stride);
  SmallVector<TileOperand, 16> all(std::span(operands.begin(), runner_.input_count() - constants_.size()));
  for (const Tensor& constant : constants_) all.push_back({constant.data(), 0, true});
  runner_.run(rows, columns, all.data(), out, out_stride);
}

}  // namespace sardonyx::cpu
