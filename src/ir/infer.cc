#include "ir/infer.h"

#include "base/scalar.h"
#include "ir/most_axes.h"

namespace sardonyx {

const Dims* Infer::contents(size_t index) const {
  const std::optional<Dims>& contents = facts(index).contents;
  return contents ? &*contents : nullptr;
}

const Tensor* Infer::value(size_t index) const {
  return facts(index).constant != nullptr ? &facts(index).constant->tensor() : nullptr;
}

std::optional<Dims> Infer::ints(size_t index) const {
  require(is_integer(in(index).dtype), "input {} must hold integers, not {}", index, in(index).dtype);
  if (const Dims* tracked = contents(index)) return *tracked;
  const Tensor* tensor = value(index);
  const std::optional<int64_t> count = in(index).known_size();
  if (!count || (tensor == nullptr && *count > kMostContents)) return std::nullopt;
  Dims elements(static_cast<size_t>(*count));
  for (int64_t i = 0; i < *count; ++i)
    elements[i] = tensor != nullptr ? load_int(*tensor, i) : Dim::unknown_signed();
  return elements;
}

void Infer::set_contents(Dims contents) {
  Facts& output = outputs_.back();
  const DType dtype = output.type.dtype;
  const auto count = static_cast<int64_t>(contents.size());
  if (dtype != DType::kInt64 && dtype != DType::kInt32 && dtype != DType::kBool) return;
  if (count > kMostContents || output.type.known_size() != count) return;
  for (Dim& element : contents) {
    if (dtype == DType::kInt32 && element.known()) element = static_cast<int32_t>(element.value());
  }
  output.contents = std::move(contents);
}

std::vector<Facts> infer(const Operation& operation, std::span<const Facts* const> inputs, Type* bare) {
  const OpDef& def = operation.op.def();
  for (const Facts* input : inputs) {
    if (input != nullptr) check_rank(input->type.dims.size());
    if (!def.dynamic && input != nullptr) {
      require(input->type.is_ranked_tensor(), "expected a tensor, got {}", input->type);
    }
  }
  const size_t own_count = inputs.size() - operation.epilogue_input_count();
  Infer rule(operation, inputs.first(own_count));
  def.infer(rule);
  std::vector<Facts> outputs = rule.take_outputs();
  for (const Facts& output : outputs) {
    check_rank(output.type.dims.size());
    for (const Dim& dim : output.type.dims) {
      require(!dim.known() || dim.value() >= 0, "the output would have the shape {}", output.type.dims);
    }
  }

  if (bare != nullptr) *bare = outputs.front().type;
  if (!operation.epilogue.empty()) {
    Facts& result = outputs.front();
    for (const Facts* input : inputs.subspan(own_count)) {
      result.type.dims = broadcast(result.type.dims, input->type.dims);
    }
    result.type.dtype = operation.epilogue.instructions.back().dtype;
    result.contents.reset();
  }
  return outputs;
}

}  // namespace sardonyx
