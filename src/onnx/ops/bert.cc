// The operators that ONNX Runtime's optimizer writes into BERT models and their kin.

#include "onnx/heads.h"
#include "onnx/import.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

constexpr float kEpsilon = 1e-12F;

void refuse_if(bool used, const char* feature) {
  if (used) fail(ErrorCode::kNotImplemented, "{} is not supported", feature);
}

/// Which keys a padding mask lets through, as [batch, 1, queries or 1, keys].
Val unpadded_keys(Val mask, Val batch, Val queries, Val keys) {
  require(mask.rank() >= 1 && mask.rank() <= 4, "a mask must have rank 1 to 4, but is {}", mask.type());
  if (mask.rank() == 2) return unsqueeze(mask > 0, {1, 2});
  if (mask.rank() == 3) return unsqueeze(mask > 0, {1});
  if (mask.rank() == 4) return slice(slice(mask, 2, keys - queries, keys), 3, 0, keys) > 0;
  // Where each sequence ends and then, perhaps, where each starts.
  const Val bounds = pad(cast(mask, DType::kInt64), 0, 0, batch);
  const auto part = [&](Val first) { return unsqueeze(slice(bounds, 0, first, first + batch), {1, 2, 3}); };
  const Val key = iota(keys);
  return (key < part(batch * 0)) & (key >= part(batch));
}

/// q is [batch, length, heads, size], and so are k and v unless `cached`. Returns [batch, length, heads *
/// size].
Val attend(const Import& n, Val q, Val k, Val v, bool cached, Val past, Val mask, Val bias) {
  const float scale = n.float_attr("scale", 0);
  const Scaled scaled = with_default_scale(q, scale != 0 ? std::optional<double>(scale) : std::nullopt);
  const Attention attrs{.scale = scaled.scale,
                        .after = n.flag("unidirectional") ? 0 : -1,
                        .heads_first = {false, cached, cached}};
  if (mask) {
    const Val keep =
        unpadded_keys(mask, size_of(q, 0), size_of(q, 1), size_of(k, attrs.length_axis(Attention::kKey)));
    const Val filter = n.builder().scalar(q.dtype(), n.float_attr("mask_filter_value", -10000));
    bias = plus_optional(where(keep, 0, filter), bias);
  }
  const Val offsets = past && attrs.after == 0 ? shape_of(past, {-2}) : Val();
  return flatten(attention(attrs, {.q = scaled.q, .k = k, .v = v, .bias = bias, .offsets = offsets}), 2, 4);
}

Val part_of(Val x, int axis, int64_t index) { return gather(x, x.builder().integer(index), axis); }

Val after_past(Val past, Val x) { return past ? concat({past, x}, 2) : x; }

Vals import_attention(Import& n) {
  const Val all = plus_optional(matmul(n.input(0), n.input(1)), n.optional_input(2));
  return attend_to_projection(n, all, n.optional_input(3), n.optional_input(4), n.optional_input(5));
}

Vals import_multi_head_attention(Import& n) {
  refuse_if(n.has_input(8) || n.has_input(9), "a cache that is shared between past and present");
  refuse_if(n.wants_output(3), "the output qk");
  const int64_t heads = n.int_attr("num_heads");
  const auto unpacked = [&](Val x) { return x.rank() == 3 ? split_heads(x, heads) : x; };
  const bool all_packed = n.input(0).rank() == 5;
  const bool pair_packed = !all_packed && n.input(1).rank() == 5;
  // Keys and values of rank 4 are a cross-attention's cache, with their biases already added.
  const bool precomputed = !all_packed && n.input(1).rank() == 4;
  Val q = all_packed ? part_of(n.input(0), 3, 0) : unpacked(n.input(0));
  Val k = all_packed    ? part_of(n.input(0), 3, 1)
          : pair_packed ? part_of(n.input(1), 3, 0)
                        : unpacked(n.input(1));
  Val v = all_packed    ? part_of(n.input(0), 3, 2)
          : pair_packed ? part_of(n.input(1), 3, 1)
                        : unpacked(n.input(2));

  if (const Val bias = n.optional_input(3)) {
    const Val width = size_of(q, 2) * size_of(q, 3);
    const auto part = [&](const Extent& start, const Extent& end) {
      return reshape(slice(bias, 0, start, end), {heads, -1});
    };
    q = q + part(0, width);
    if (!precomputed) k = k + part(width, width * 2);
    if (!precomputed) v = v + part(width * 2, kToEnd);
  }
  const Val past = n.optional_input(6);
  require(n.has_input(6) == n.has_input(7), "past_key and past_value must be given together");
  const bool cached = precomputed || past || n.wants_output(1) || n.wants_output(2);
  if (cached && !precomputed) {
    k = after_past(past, swap_heads_and_length(k));
    v = after_past(n.optional_input(7), swap_heads_and_length(v));
  }
  return {attend(n, q, k, v, cached, past, n.optional_input(4), n.optional_input(5)), k, v};
}

Vals import_embed_layer_norm(Import& n) {
  const Val ids = n.input(0);
  require(ids.rank() == 2, "input_ids must be [batch, length], but is {}", ids.type());
  const Val positions = n.has_input(8) ? n.input(8) : iota(size_of(ids, 1));
  Val sum = gather(n.input(2), ids, 0) + gather(n.input(3), positions, 0);
  if (n.has_input(1)) sum = sum + gather(n.input(4), n.input(1), 0);
  const Val unmasked = n.has_input(7) ? cast(equal(n.input(7), 1), DType::kInt32) : full_like(ids, 0);
  return {layer_norm(sum, n.input(5), n.input(6), n.float_attr("epsilon", kEpsilon)),
          squeeze(sum_keep(unmasked, {1}), {1}), sum};
}

Vals skip_layer_norm(const Import& n, Val shift, Val bias, bool centered) {
  const Val sum = plus_optional(n.input(0), bias) + n.input(1);
  const double epsilon = n.float_attr("epsilon", kEpsilon);
  Vals results = {layer_norm(sum, n.input(2), shift, epsilon, centered), Val(), Val(), sum};
  if (n.wants_output(1) || n.wants_output(2)) {
    const Val wide = cast(sum, DType::kFloat32);
    results[1] = mean_keep(wide, {-1});
    const Val deviation = centered ? wide - results[1] : wide;
    results[2] = 1 / sqrt(mean_keep(deviation * deviation, {-1}) + epsilon);
  }
  return results;
}

}  // namespace

Vals attend_to_projection(const Import& n, Val all, Val mask, Val past, Val bias) {
  refuse_if(n.flag("past_present_share_buffer"), "past_present_share_buffer");
  refuse_if(n.flag("do_rotary"), "do_rotary");
  const int64_t heads = n.int_attr("num_heads");
  const Shape sizes = n.ints_attr("qkv_hidden_sizes");
  require(sizes.empty() || sizes.size() == 3, "qkv_hidden_sizes must have three sizes, but is {}", sizes);
  const Val width = sizes.empty() ? size_of(all, -1) / 3 : n.builder().integer(sizes[0]);
  const Val q = split_heads(slice(all, -1, 0, width), heads);
  Val k = split_heads(slice(all, -1, width, width * 2), heads);
  Val v = split_heads(slice(all, -1, width * 2, kToEnd), heads);

  const bool cached = past || n.wants_output(1);
  if (cached) {
    k = after_past(past ? part_of(past, 0, 0) : Val(), swap_heads_and_length(k));
    v = after_past(past ? part_of(past, 0, 1) : Val(), swap_heads_and_length(v));
  }
  return {attend(n, q, k, v, cached, past, mask, bias),
          n.wants_output(1) ? concat({unsqueeze(k, {0}), unsqueeze(v, {0})}, 0) : Val()};
}

Family bert_family() {
  return {
      kMicrosoftDomain,
      {
          {"Attention", import_attention},
          {"MultiHeadAttention", import_multi_head_attention},
          {"EmbedLayerNormalization", import_embed_layer_norm},
          {"SkipLayerNormalization",
           [](Import& n) { return skip_layer_norm(n, n.optional_input(3), n.optional_input(4), true); }},
          {"SkipSimplifiedLayerNormalization",
           [](Import& n) { return skip_layer_norm(n, Val(), n.optional_input(3), false); }},
          {"Gelu", [](Import& n) { return apply(Math::kGelu, n.input(0)); }},
          {"BiasGelu", [](Import& n) { return apply(Math::kGelu, n.input(0) + n.input(1)); }},
          {"FastGelu",
           [](Import& n) { return apply(Math::kGeluTanh, plus_optional(n.input(0), n.optional_input(1))); }},
          {"QuickGelu",
           [](Import& n) { return apply({Math::kSwish, n.float_attr("alpha", 1.702F)}, n.input(0)); }},
      }};
}

}  // namespace sardonyx::onnx
