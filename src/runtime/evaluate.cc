#include "runtime/evaluate.h"

#include <algorithm>

#include "ir/infer.h"

namespace sardonyx {
namespace {

std::vector<Tensor> run_dynamic(const Kernel& kernel, Team& team, std::span<const Tensor> inputs,
                                size_t output_count) {
  std::vector<Value> arguments;
  for (const Tensor& input : inputs) arguments.push_back(input ? Value(input) : Value());
  std::vector<Value> results(output_count);
  const RunOptions options;
  Run run{team, options};
  kernel.run(run, arguments, results);
  std::vector<Tensor> outputs;
  outputs.reserve(output_count);
  for (const Value& result : results) outputs.push_back(result.tensor());
  return outputs;
}

std::vector<Tensor> run_step(const Kernel& kernel, const Target& target, Team& team,
                             const Operation& operation, std::span<const Tensor> inputs,
                             const std::vector<Facts>& results, const Type& bare) {
  std::vector<Operand> operands;
  std::vector<void*> addresses;
  for (const Tensor& input : inputs) {
    operands.push_back({input.dtype(), input.shape(), input.size(), input ? &input : nullptr});
    addresses.push_back(input.data());
  }
  std::vector<Tensor> outputs;
  for (const Facts& result : results) {
    const Operand& operand = operands.emplace_back(Operand::of(result.type));
    addresses.push_back(outputs.emplace_back(operand.dtype, operand.shape).data());
  }
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.size() == 0; })) return outputs;

  std::vector<const Operand*> pointers;
  pointers.reserve(operands.size());
  for (const Operand& operand : operands) pointers.push_back(&operand);
  const Operand bare_out = Operand::of(bare);
  Binding binding(operation, std::span(pointers).first(inputs.size()),
                  std::span(pointers).last(outputs.size()), bare_out, team.size());
  const Step step = kernel.bind(binding);
  for (const Binding::Alias& alias : binding.aliases()) {
    if (alias.overwrites) continue;
    const Tensor& input = inputs[alias.input];
    Tensor& output = outputs[alias.output];
    output = Tensor(output.dtype(), output.shape(), static_cast<std::byte*>(input.data()) + alias.byte_offset,
                    input.owner());
  }

  StringPool strings;
  if (step) {
    const std::shared_ptr<void> scratch = allocate(binding.scratch_bytes() + binding.worker_scratch_bytes());
    auto* start = static_cast<std::byte*>(scratch.get());
    step({addresses.data(), addresses.data() + inputs.size(), start, start + binding.scratch_bytes(), 0, team,
          *target.host().make_queue(), strings});
  }
  for (Tensor& output : outputs) {
    if (output.dtype() == DType::kString) output = output.clone();
  }
  return outputs;
}

}  // namespace

std::vector<Tensor> evaluate(const Target& target, const Operation& operation,
                             std::span<const Tensor> inputs) {
  std::vector<Facts> known(inputs.size());
  std::vector<const Facts*> facts(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    known[i] = Facts::of(std::make_shared<const Constant>(inputs[i]));
    facts[i] = &known[i];
  }
  Type bare;
  std::vector<Facts> results = infer(operation, facts, &bare);
  results.front().settle();
  if (results.size() == 1 && results.front().constant != nullptr) return {results.front().constant->tensor()};

  Team team(1);
  WeightLoader weights;
  Preparation preparation(operation, facts, target, weights);
  const Kernel kernel = target.host().prepare(preparation);
  weights.run(team);
  return operation.op.def().dynamic ? run_dynamic(kernel, team, inputs, results.size())
                                    : run_step(kernel, target, team, operation, inputs, results, bare);
}

}  // namespace sardonyx
