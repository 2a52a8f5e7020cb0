// com.microsoft's attention and rotary embedding for language models.

#include <array>

#include "onnx/heads.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/normalize.h"

namespace sardonyx::onnx {
namespace {

Val flat_int64(Val x) { return cast(flatten(x, 0, x.rank()), DType::kInt64); }

/// [starts, length]: the positions that follow each start.
Val positions_from(Val starts, Val length) { return unsqueeze(starts, {1}) + iota(length); }

/// The rows of a table for [batch, length] positions, with an axis for the heads.
Val angles(Val table, Val positions, int head_axis) {
  require(table.rank() == 2 && positions.rank() == 2, "cannot look up the positions {} in the angles {}",
          positions.type(), table.type());
  return unsqueeze(gather(table, positions, 0), {head_axis});
}

Val import_rotary_embedding(Import& n) {
  const Val input = n.input(0);
  const bool packed = input.rank() == 3;
  require(packed || input.rank() == 4, "expected an input of rank 3 or 4, got {}", input.type());
  const int64_t width = n.int_attr("rotary_embedding_dim", 0);
  const int64_t heads = n.int_attr("num_heads", 0);
  require(width >= 0 && width % 2 == 0 && (width == 0 || heads > 0 || !packed),
          "rotary_embedding_dim must be even, and needs num_heads");
  Val x = input;
  if (packed && heads > 0) {
    x = split_heads(input, heads);
  } else if (packed) {
    const Val size = size_of(n.input(2), -1) * 2;
    x = reshape(input, {shape_of(input, {0, 1}), size_of(input, 2) / size, size});
  }
  const Val given = n.input(1);
  const Val positions =
      given.rank() < 2 ? positions_from(reshape(given, {1}), size_of(x, packed ? 1 : 2)) : given;
  const auto table = [&](size_t index) {
    const Val rows = angles(n.input(index), positions, packed ? 2 : 1);
    return width > 0 ? slice(rows, -1, 0, width / 2) : rows;
  };
  const Val rotated = rotate_pairs(x, table(2), table(3), n.flag("interleaved"));
  return reshape(rotated, {shape_of(input)});
}

/// The inputs of GroupQueryAttention.
enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

/// Each as [batch, length, heads, size].
std::array<Val, 3> read_heads(const Import& n) {
  const int64_t heads = n.int_attr("num_heads");
  const int64_t shared = n.int_attr("kv_num_heads");
  require(heads > 0 && shared > 0 && heads % shared == 0, "{} query heads cannot share {} key heads", heads,
          shared);
  if (n.has_input(kKey)) {
    return {split_heads(n.input(kQuery), heads), split_heads(n.input(kKey), shared),
            split_heads(n.input(kValue), shared)};
  }
  const Val all = split_heads(n.input(kQuery), checked_add(heads, checked_mul(2, shared)));
  return {slice(all, 2, 0, heads), slice(all, 2, heads, heads + shared),
          slice(all, 2, heads + shared, kToEnd)};
}

/// The past, made at least `total` long, with the fresh rows written so that they end at each sequence's
/// count.
Val present(Val past, Val fresh, Val total, Val counts) {
  fresh = swap_heads_and_length(fresh);
  if (!past) return fresh;
  require(past.rank() == 4, "expected a past of rank 4, got {}", past.type());
  Builder& builder = past.builder();
  const Val room = expand(builder.scalar(past.dtype(), 0),
                          {shape_of(past, {0, 1}), maximum(total - size_of(past, 2), 0), size_of(past, 3)});
  return builder.add(WriteWindow{.axis = 2},
                     {concat({past, room}, 2), fresh, maximum(counts - size_of(fresh, 2), 0)});
}

/// With a sink, each head has one more score in its softmax, which weighs no value.
Vals attend_by_stages(const Import& n, const Attention& attrs, const AttentionInputs& in, Val total) {
  AttentionStages s = attention_by_stages(attrs, in);
  if (n.has_input(kSinks) || n.int_attr("smooth_softmax", 0) == 1) {
    const Val sinks = n.has_input(kSinks) ? reshape(n.input(kSinks), {size_of(in.q, 2), 1, 1})
                                          : n.builder().scalar(in.q.dtype(), 0);
    const Val all = concat({s.masked, expand(sinks, {shape_of(s.masked, {0, 1, 2}), 1})}, 3);
    s.weights = slice(softmax(all, -1), 3, 0, -1);
    s.result = swap_heads_and_length(matmul(s.weights, repeat_heads(in.v, s.weights)));
  }
  if (!n.wants_output(3)) return {s.result, Val()};
  const int64_t stage = n.int_attr("qk_output", 0);
  require(stage == 1 || stage == 2, "qk_output must be 1 or 2 to give the scores, not {}", stage);
  return {s.result, slice(stage == 1 ? s.masked : s.weights, 3, 0, total)};
}

Vals import_group_query_attention(Import& n) {
  const auto refuse_if = [](bool asked, const char* what) {
    if (asked) fail(ErrorCode::kNotImplemented, "{} is not supported", what);
  };
  refuse_if(n.has_input(kKeyScale) || n.has_input(kValueScale), "a quantized cache");
  refuse_if(n.flag("sliding_window_cache"), "sliding_window_cache");
  refuse_if(n.has_input(kQueryLengths), "query_seqlens");
  require(n.has_input(kPastKey) == n.has_input(kPastValue), "past_key and past_value must be given together");

  auto [q, k, v] = read_heads(n);
  const Val total = reshape(flat_int64(n.input(kTotalLength)), {});
  const Val counts = reshape(flat_int64(n.input(kLastPositions)), {size_of(q, 0)}) + 1;
  // A prompt starts at zero even where it is padded, and so longer than its count.
  const Val starts = maximum(counts - size_of(q, 1), 0);
  if (n.has_input(kQueryNorm)) {
    const float epsilon = n.float_attr("qk_norm_epsilon", 1e-6F);
    q = layer_norm(q, n.input(kQueryNorm), {}, n.float_attr("q_norm_epsilon", epsilon), false);
    k = layer_norm(k, n.input(kKeyNorm), {}, n.float_attr("k_norm_epsilon", epsilon), false);
  }
  if (n.flag("do_rotary")) {
    const Val positions =
        n.has_input(kPositions) ? n.input(kPositions) : positions_from(starts, size_of(q, 1));
    for (Val* x : {&q, &k}) {
      // A layer that shares another's cache has no fresh keys.
      const Val own = x->dim(1) == q.dim(1) ? positions : slice(positions, 1, 0, size_of(*x, 1));
      *x = rotate_pairs(*x, angles(n.input(kCos), own, 2), angles(n.input(kSin), own, 2),
                        n.flag("rotary_interleaved"));
    }
  }
  const Val keys = present(n.optional_input(kPastKey), k, total, counts);
  const Val values = present(n.optional_input(kPastValue), v, total, counts);

  const float scale = n.float_attr("scale", 0);
  const Scaled scaled = with_default_scale(q, scale != 0 ? std::optional<double>(scale) : std::nullopt);
  const int64_t window = n.int_attr("local_window_size", -1);
  const Attention attrs{.scale = scaled.scale,
                        .softcap = std::max(n.float_attr("softcap", 0), 0.0F),
                        .before = window > 0 ? window - 1 : -1,
                        .after = n.flag("causal", true) ? 0 : -1,
                        .guard = Attention::Guard::kMasked,
                        .heads_first = {false, true, true}};
  AttentionInputs in{.q = scaled.q, .k = keys, .v = values, .key_counts = counts, .offsets = starts};
  if (n.has_input(kBias))
    in.bias = pad(n.input(kBias), -1, 0, size_of(keys, 2) - size_of(n.input(kBias), -1));
  const bool plain = !n.has_input(kSinks) && n.int_attr("smooth_softmax", 0) != 1 && !n.wants_output(3);
  const Vals results = plain ? Vals{attention(attrs, in), Val()} : attend_by_stages(n, attrs, in, total);
  return {flatten(results[0], 2, 4), keys, values, results[1]};
}

}  // namespace

Family decoder_operators() {
  return {
      kMicrosoftDomain,
      {{"GroupQueryAttention", import_group_query_attention}, {"RotaryEmbedding", import_rotary_embedding}}};
}

}  // namespace sardonyx::onnx
