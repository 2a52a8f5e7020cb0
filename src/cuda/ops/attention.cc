#include <algorithm>

#include "cuda/engine.h"
#include "cuda/ops/operator.h"
#include "cuda/ops/primitives.h"

namespace sardonyx::cuda {
namespace {

/// Where q, k or v lies in its input.
struct Heads {
  Heads(const Site& site, size_t input) {
    const auto& op = site.binding.attrs<FusedAttention>();
    const Operand& x = site.in(input);
    const Shape dense = broadcast_strides(x.shape, x.shape.size());
    if (const auto& part = op.columns.at(input)) {
      const int length_axis = part->length_first ? 0 : 1;
      strides = {dense[1 - length_axis], dense[length_axis], part->head_stride};
      start = part->first, length = x.dim(length_axis), count = part->heads, size = part->size;
    } else {
      const int length_axis = op.attention.length_axis(input);
      const int head_axis = op.attention.head_axis(input);
      strides = {dense[0], dense[length_axis], dense[head_axis]};
      length = x.dim(length_axis), count = x.dim(head_axis), size = x.dim(3);
    }
  }

  Shape strides;  ///< Of the batch, the position and the head.
  int64_t start = 0;
  int64_t length, count, size;
};

/// The kernel names every input, so one that is absent is given the query's address, and never read.
Place place_of(const Site& site, size_t input) { return Place::input(site.binding.has(input) ? input : 0); }

void add_mask(const Site& site, Source& k, size_t input, const Code& name, const Code& flag, DType dtype) {
  const bool present = site.binding.has(input);
  const Shape shape = present ? site.in(input).shape : Shape{1, 1, 1, 1};
  k.constant(Code("HAS_$", {flag}), present ? 1 : 0);
  k.constant(Code("$_PAIRED", {flag}), shape[3] % 2 == 0 ? 1 : 0);
  k.pointer(name, dtype, place_of(site, input));
  k.numbers(Code("$_strides", {name}), broadcast_strides(shape, 4));
}

void add_lengths(const Site& site, Source& k, size_t input, const Code& name, const Code& flag) {
  const bool present = site.binding.has(input);
  k.constant(flag, present ? 1 : 0);
  k.pointer(name, DType::kInt64, place_of(site, input));
  k.number(Code("$_stride", {name}), present && site.in(input).size > 1 ? 1 : 0);
}

Step bind_attention(const Site& site) {
  const Attention& op = site.binding.attrs<FusedAttention>().attention;
  const Operand& out = site.binding.bare_out();
  const Heads q(site, Attention::kQuery);
  const Heads key(site, Attention::kKey);
  const Heads v(site, Attention::kValue);
  const DType bias = site.binding.has(Attention::kBias) ? site.in(Attention::kBias).dtype : out.dtype;
  const int64_t query_blocks = ceil_div(out.dim(1), FusedAttention::kBlock);
  constexpr int64_t kFarthest = int64_t{1} << 61;

  Source k = site.source("attention");
  k.type("T", out.dtype);
  k.type("Bias", bias);
  const Options& options = site.engine.options;
  k.constant("EXACT", (is_half(out.dtype) ? options.fast : options.tf32) ? 0 : 1);
  k.constant("SIZE", q.size);
  k.constant("VALUE_SIZE", v.size);
  // With no keys at all the result is an empty sum.
  k.constant("GUARD", static_cast<int>(v.length == 0 ? Attention::Guard::kNaN : op.guard));
  k.constant("HAS_SOFTCAP", op.softcap != 0 ? 1 : 0);
  k.constant("HAS_BEFORE", op.before >= 0 ? 1 : 0);
  k.constant("HAS_AFTER", op.after >= 0 ? 1 : 0);
  k.pointer("q", out.dtype, Place::input(Attention::kQuery));
  k.pointer("k", out.dtype, Place::input(Attention::kKey));
  k.pointer("v", out.dtype, Place::input(Attention::kValue));
  k.numbers("starts", {q.start, key.start, v.start});
  k.numbers("q_strides", q.strides);
  k.numbers("k_strides", key.strides);
  k.numbers("v_strides", v.strides);
  k.number("queries", out.dim(1));
  k.number("keys", v.length);
  k.divisor("query_blocks", query_blocks);
  k.divisor("heads", q.count);
  k.divisor("key_sharers", q.count / key.count);
  k.divisor("value_sharers", q.count / v.count);
  k.real("scale", op.scale);
  k.real("softcap", op.softcap);
  k.real("fill", op.fill);
  k.integer("before", std::min(op.before, kFarthest));
  k.integer("after", std::min(op.after, kFarthest));
  add_mask(site, k, Attention::kBias, "bias", "BIAS", bias);
  add_mask(site, k, Attention::kKeep, "keep", "KEEP", DType::kUInt8);
  add_lengths(site, k, Attention::kKeyCounts, "counts", "HAS_COUNTS");
  add_lengths(site, k, Attention::kOffsets, "offsets", "HAS_OFFSETS");
  site.result.add_to(k, 2);

  site.binding.report("fused", 2.0 * static_cast<double>(out.size_between(0, 3)) *
                                   static_cast<double>(v.length * (q.size + v.size)));
  return k.launch({.blocks = out.dim(0) * q.count * query_blocks,
                   .threads = 128,
                   .shared_bytes = FusedAttention::shared_bytes(out.dtype, q.size, v.size)});
}

}  // namespace

Operators attention_operators() { return {{&FusedAttention::def, bind_attention}}; }

}  // namespace sardonyx::cuda
