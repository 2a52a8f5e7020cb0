#include "cuda/ops/primitives.h"

#include <algorithm>

#include "base/integer.h"
#include "ir/infer.h"

namespace sardonyx::cuda {
namespace {

/// Adds the output that `op` gives for inputs of these types, of which an unknown one is absent.
void infer_as(Infer& s, Op op, const std::vector<Type>& types) {
  std::vector<Facts> facts;
  std::vector<const Facts*> inputs;
  facts.reserve(types.size());
  for (const Type& type : types)
    inputs.push_back(type.is_tensor() ? &facts.emplace_back(Facts{type}) : nullptr);
  s.add(infer({.op = std::move(op)}, inputs).front().type);
}

void infer_packed_conv(Infer& s) {
  const auto& op = s.attrs<PackedConv>();
  Type weights = s.in(1);
  Dims& dims = weights.dims;
  std::rotate(dims.begin() + (op.depthwise ? 0 : 1), dims.end() - 1, dims.end());
  if (op.depthwise) dims.insert(dims.begin() + 1, 1);
  infer_as(s, op.original, {s.in(0), weights});
}

void infer_unfold(Infer& s) {
  const auto& op = s.attrs<Unfold>();
  Type type = s.in(0);
  if (op.planar) std::rotate(type.dims.begin() + 1, type.dims.begin() + 2, type.dims.end());
  require(may_equal(type.dim(-1), op.channels), "the input has {} channels, but the weights take {}",
          type.dim(-1), op.channels);
  for (int axis = 0; axis < op.window.rank(); ++axis)
    type.dims[axis + 1] = slide(op.window, axis, type.dims[axis + 1], op.taps[axis]).output;
  type.dims.back() = op.unfolded_channels();
  s.add(std::move(type));
}

void infer_fused_attention(Infer& s) {
  const auto& [attention, columns] = s.attrs<FusedAttention>();
  std::vector<Type> types;
  for (size_t i = 0; i < s.input_count(); ++i) types.push_back(s.has(i) ? s.in(i) : Type());
  if (s.has(Attention::kBias)) types[Attention::kBias].dtype = types[Attention::kQuery].dtype;
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto& part = columns.at(i);
    if (!part) continue;
    Dims& dims = types[i].dims;
    dims = {dims[part->length_first ? 1 : 0], dims[part->length_first ? 0 : 1], part->heads, part->size};
    if (attention.heads_first.at(i)) std::swap(dims[1], dims[2]);
  }
  infer_as(s, attention, types);
}

}  // namespace

const OpDef PackedConv::def = {.name = "PackedConv", .infer = infer_packed_conv};
const OpDef Unfold::def = {.name = "Unfold", .infer = infer_unfold};
const OpDef FusedAttention::def = {.name = "FusedAttention", .infer = infer_fused_attention};

size_t FusedAttention::shared_bytes(DType dtype, int64_t size, int64_t value_size) {
  const auto tile = [&](int64_t columns) {
    return kBlock * (round_up(static_cast<size_t>(columns), 16) * element_size(dtype) + 16);
  };
  return 3 * tile(size) + 2 * tile(value_size);
}

int64_t Unfold::unfolded_channels() const { return round_up(element_count(taps) * channels, 8); }

}  // namespace sardonyx::cuda
