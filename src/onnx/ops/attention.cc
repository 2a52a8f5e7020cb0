#include "ops/attention.h"

#include "onnx/body.h"
#include "onnx/heads.h"
#include "onnx/import.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/linear_attention.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace sardonyx::onnx {
namespace {

std::optional<double> given_scale(const Import& n) {
  return n.has("scale") ? std::optional<double>(n.float_attr("scale")) : std::nullopt;
}

int64_t window_size(const Import& n, const char* name) {
  const int64_t size = n.int_attr(name, -1);
  require(size >= -1, "{} must be -1 or more, not {}", name, size);
  return size;
}

/// A mask may stop short of the last keys, which it then hides.
void set_mask(AttentionInputs& in, Val mask, Val k, int key_axis) {
  const bool selects = mask.dtype() == DType::kBool;
  if (mask.rank() > 0 && mask.dim(-1) != k.dim(key_axis)) {
    const Val fill =
        selects ? Val() : mask.builder().scalar(mask.dtype(), -std::numeric_limits<double>::infinity());
    mask = pad(mask, -1, 0, maximum(size_of(k, key_axis) - size_of(mask, -1), 0), fill);
  }
  if (selects) {
    in.keep = mask;
  } else {
    in.bias = cast(mask, in.q.dtype());
  }
}

Vals import_attention(Import& n) {
  Val q = n.input(0);
  Val k = n.input(1);
  Val v = n.input(2);
  const bool packed = q.rank() == 3;
  require((packed || q.rank() == 4) && k.rank() == q.rank() && v.rank() == q.rank(),
          "the query, key and value must all have rank 3 or 4, but are {}, {} and {}", q.type(), k.type(),
          v.type());
  const bool has_past = n.has_input(4);
  require(has_past == n.has_input(5), "past_key and past_value must be given together");
  require(!has_past || !n.has_input(6), "nonpad_kv_seqlen cannot be given together with a past");
  if (packed) {
    q = split_heads(q, n.int_attr("q_num_heads"));
    k = split_heads(k, n.int_attr("kv_num_heads"));
    v = split_heads(v, n.int_attr("kv_num_heads"));
  }
  const auto present = [&](Val x, size_t past) {
    if (packed) x = swap_heads_and_length(x);
    return has_past ? concat({n.input(past), x}, 2) : x;
  };
  Vals results = {Val(), present(k, 4), present(v, 5), Val()};

  const bool cached = has_past || !packed;
  Attention attrs{.softcap = std::max(n.float_attr("softcap", 0), 0.0F),
                  .before = window_size(n, "left_window_size"),
                  .after = n.flag("is_causal") ? 0 : window_size(n, "right_window_size"),
                  .guard = Attention::Guard::kMasked,
                  .heads_first = {!packed, cached, cached}};
  const bool in_double = n.dtype_attr("softmax_precision", DType::kFloat32) == DType::kFloat64;
  const DType dtype = in_double || v.dtype() == DType::kFloat64                ? DType::kFloat64
                      : v.dtype() == q.dtype() || q.dtype() == DType::kFloat64 ? q.dtype()
                                                                               : DType::kFloat32;
  const Scaled scaled = with_default_scale(cast(q, dtype), given_scale(n));
  attrs.scale = scaled.scale;
  AttentionInputs in{scaled.q, cast(cached ? results[1] : k, dtype), cast(cached ? results[2] : v, dtype)};
  if (n.has_input(3)) set_mask(in, n.input(3), in.k, attrs.length_axis(Attention::kKey));
  if (has_past) in.offsets = shape_of(n.input(4), {2});
  if (n.has_input(6)) {
    in.key_counts = n.input(6);
    in.offsets = in.key_counts - size_of(q, attrs.length_axis(Attention::kQuery));
  }

  if (n.wants_output(3)) {
    const int64_t mode = n.int_attr("qk_matmul_output_mode", 0);
    require(mode >= 0 && mode <= 3, "qk_matmul_output_mode must be 0 to 3, not {}", mode);
    const AttentionStages s = attention_by_stages(attrs, in);
    results[0] = s.result;
    results[3] = cast(std::array{s.scaled, s.capped, s.masked, s.weights}.at(mode), q.dtype());
  } else {
    results[0] = attention(attrs, in);
  }
  results[0] = cast(packed ? flatten(results[0], 2, 4) : swap_heads_and_length(results[0]), q.dtype());
  return results;
}

Val import_flex_attention(Import& n) {
  const DType dtype = n.input(0).dtype();
  const DType precision =
      n.dtype_attr("softmax_precision", dtype == DType::kFloat64 ? dtype : DType::kFloat32);
  const Scaled scaled = with_default_scale(n.input(0), given_scale(n));
  const Attention attrs{.scale = scaled.scale, .heads_first = {true, true, true}};
  const AttentionInputs in{scaled.q, n.input(1), n.input(2)};
  require(in.q.rank() == 4 && in.k.rank() == 4 && in.v.rank() == 4,
          "the query, key and value must have rank 4, but are {}, {} and {}", in.q.type(), in.k.type(),
          in.v.type());
  if (!n.has("score_mod") && !n.has("prob_mod")) return swap_heads_and_length(attention(attrs, in));

  const auto modified = [&](const char* name, Val x) {
    if (!n.has(name)) return x;
    const Vals results = Closure::of(n, name).call(n.builder(), n.scope().depth(), {x});
    require(results.size() == 1, "{} must have one output, but has {}", name, results.size());
    return cast(results[0], precision);
  };
  const Val scores = modified("score_mod", cast(attention_by_stages(attrs, in).scaled, precision));
  const Val weights = modified("prob_mod", softmax(scores, -1));
  return cast(matmul(weights, cast(repeat_heads(in.v, in.q), precision)), dtype);
}

Val import_rotary_embedding(Import& n) {
  const bool packed = n.input(0).rank() == 3;
  const Val x = packed ? split_heads(n.input(0), n.int_attr("num_heads")) : n.input(0);
  require(x.rank() == 4, "expected an input of rank 3 or 4, got {}", x.type());
  const int64_t width = n.int_attr("rotary_embedding_dim", 0);
  const auto angles = [&](Val cache) {
    if (n.has_input(3)) cache = gather(cache, n.input(3), 0);
    require(cache.rank() == 3 && may_equal(cache.dim(2) * 2, width != 0 ? Dim(width) : x.dim(3)),
            "the angles {} do not fit the input {} and rotary_embedding_dim {}", cache.type(), x.type(),
            width);
    return unsqueeze(cache, {packed ? 2 : 1});
  };
  const Val rotated = rotate_pairs(x, angles(n.input(1)), angles(n.input(2)), n.flag("interleaved"));
  return packed ? flatten(rotated, 2, 4) : rotated;
}

Vals import_linear_attention(Import& n) {
  const std::string rule = n.string_attr("update_rule", "gated_delta");
  const bool gated = rule == "gated" || rule == "gated_delta";
  const bool delta = rule == "delta" || rule == "gated_delta";
  require(gated || delta || rule == "linear", "there is no update rule '{}'", rule);
  require(gated == n.has_input(4) && delta == n.has_input(5),
          "the update rule '{}' takes {} decay and {} beta", rule, gated ? "a" : "no", delta ? "a" : "no");
  const int64_t key_heads = n.int_attr("kv_num_heads");
  const int64_t value_heads = n.int_attr("v_num_heads", 0) != 0 ? n.int_attr("v_num_heads") : key_heads;
  const auto wide = [&](size_t input) {
    return n.has_input(input) ? cast(n.input(input), DType::kFloat32) : Val();
  };

  const float scale = n.float_attr("scale", 0);
  const Scaled scaled = with_default_scale(split_heads(wide(0), n.int_attr("q_num_heads")),
                                           scale != 0 ? std::optional<double>(scale) : std::nullopt);
  const Vals results = n.builder().add_all(
      LinearAttention{.keeps_states = n.wants_output(2)},
      {scaled.q * scaled.scale, split_heads(wide(1), key_heads), split_heads(wide(2), value_heads), wide(3),
       gated ? split_heads(exp(wide(4)), value_heads) : Val(), wide(5)});
  const DType state = n.input(n.has_input(3) ? 3 : 0).dtype();
  return {cast(flatten(results[0], 2, 4), n.input(0).dtype()), cast(results[1], state),
          n.wants_output(2) ? cast(results[2], state) : Val()};
}

Vals import_causal_conv(Import& n) {
  const Val x = n.input(0);
  const Val weights = n.input(1);
  require(x.rank() == 3 && weights.rank() == 3, "expected an input and weights of rank 3, got {} and {}",
          x.type(), weights.type());
  const std::string activation = n.string_attr("activation", "none");
  require(activation == "none" || activation == "silu" || activation == "swish",
          "there is no activation '{}'", activation);
  const Shape filter = weights.dim(0).known() && weights.dim(2).known()
                           ? Shape{weights.dim(0).value(), 1, weights.dim(2).value()}
                           : n.constant(1).shape();
  Window window = Window::plain(1);
  window.dilations = {n.int_attr("dilation", 1)};
  require(window.dilations[0] >= 1 && filter[2] >= 1, "the dilation and the kernel size must be at least 1");
  const int64_t history = checked_mul(filter[2] - 1, window.dilations[0]);

  const Val past = n.optional_input(3);
  const Val samples =
      past ? concat({reshape(past, {shape_of(x, {0, 1}), history}), x}, 2) : pad(x, 2, history, 0);
  // A sample more than is needed gives the window a place even in an empty input.
  const bool may_be_empty = may_equal(x.dim(2), 0);
  const Val padded = may_be_empty ? pad(samples, 2, 0, 1) : samples;
  Val y = channels_first(
      conv(channels_last(padded), weights, n.optional_input(2), window, std::max<int64_t>(filter[0], 1)));
  if (may_be_empty) y = slice(y, 2, 0, size_of(x, 2));
  return {activation == "none" ? y : apply({Math::kSwish, 1}, y), slice(samples, 2, size_of(x, 2), kToEnd)};
}

}  // namespace

Family attention_family() {
  return {kOnnxDomain,
          {
              {"Attention", import_attention},
              {"CausalConvWithState", import_causal_conv},
              {"LinearAttention", import_linear_attention},
              {"RotaryEmbedding", import_rotary_embedding},
          }};
}

Family flex_attention_family() { return {kPreviewDomain, {{"FlexAttention", import_flex_attention}}}; }

}  // namespace sardonyx::onnx
