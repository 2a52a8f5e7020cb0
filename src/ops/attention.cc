#include "ops/attention.h"

#include "ir/infer.h"
#include "ops/elementwise.h"
#include "ops/gradients/rules.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/packed_attention.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace sardonyx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Type attention_type(const Infer& s, const Attention& attrs, const Type& q, const Type& k, const Type& v) {
  require(is_float(q.dtype) && q.dtype != DType::kFloat64 && k.dtype == q.dtype && v.dtype == q.dtype &&
              q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && may_equal(q.dim(3), k.dim(3)),
          "the query {}, key {} and value {} do not fit each other", q, k, v);
  const auto heads_of = [&](size_t input) { return s.in(input).dim(attrs.head_axis(input)); };
  Dim heads = heads_of(Attention::kQuery);
  if (may_equal(heads, 1)) heads = max(heads, max(heads_of(Attention::kKey), heads_of(Attention::kValue)));

  Dims scores = broadcast(Dims{q.dim(0), heads, q.dim(attrs.length_axis(Attention::kQuery)), 1},
                          Dims{k.dim(0), 1, 1, k.dim(attrs.length_axis(Attention::kKey))});
  scores = broadcast(scores, Dims{v.dim(0), 1, 1, 1});
  for (const size_t i : {Attention::kBias, Attention::kKeep}) {
    if (!s.has(i)) continue;
    const Type& mask = s.in(i);
    require(mask.rank() == 4 && mask.dtype == (i == Attention::kKeep ? DType::kBool : q.dtype),
            "the mask {} does not fit the query {}", mask, q);
    scores = broadcast(scores, mask.dims);
  }
  heads = scores[1];
  for (const size_t i : {Attention::kQuery, Attention::kKey, Attention::kValue}) {
    const Dim shared = heads_of(i);
    require(!heads.known() || !shared.known() || shared == heads ||
                (shared.value() > 0 && heads.value() % shared.value() == 0),
            "{} query heads cannot share {} key or value heads", heads, shared);
  }
  require(may_equal(scores[3], v.dim(attrs.length_axis(Attention::kValue))),
          "there are {} keys, but the value is {}", scores[3], v);
  for (const size_t i : {Attention::kKeyCounts, Attention::kOffsets}) {
    if (!s.has(i)) continue;
    const Type& numbers = s.in(i);
    require(numbers.dtype == DType::kInt64 && numbers.rank() == 1 &&
                (may_equal(numbers.dim(0), 1) || may_equal(numbers.dim(0), scores[0])),
            "expected a length for each of {} sequences, got {}", scores[0], numbers);
  }
  return Type::tensor(q.dtype, {scores[0], scores[2], heads, v.dim(3)});
}

void infer_attention(Infer& s) {
  const auto& attrs = s.attrs<Attention>();
  if (!s.has(Attention::kLengths)) return s.add(attention_type(s, attrs, s.in(0), s.in(1), s.in(2)));
  const Dims lengths = s.ints(Attention::kLengths).value();
  const auto in_use = [&](size_t input) {
    Type type = s.in(input);
    type.dims.at(attrs.length_axis(input)) =
        unify(lengths.at(0), lengths.at(1), "the lengths of the keys and the values");
    return type;
  };
  s.add(attention_type(s, attrs, s.in(0), in_use(Attention::kKey), in_use(Attention::kValue)));
}

void infer_packed_attention(Infer& s) {
  const Dims* sizes = s.contents(PackedAttention::kSizes);
  ensure(sizes != nullptr && sizes->size() == 2, "the sizes of a batch are tracked");
  const auto unpacked = [&](const Type& x) {
    return Type::tensor(x.dtype, {sizes->front(), sizes->back(), x.dim(2), x.dim(3)});
  };
  const Type all = attention_type(s, s.attrs<PackedAttention>().attention, unpacked(s.in(0)),
                                  unpacked(s.in(1)), unpacked(s.in(2)));
  require(may_equal(all.dim(0), sizes->front()) && may_equal(all.dim(1), sizes->back()),
          "the mask does not fit {} sequences of length {}", sizes->front(), sizes->back());
  s.add(all.dtype, {1, s.in(0).dim(1), all.dim(2), all.dim(3)});
}

Val with_heads_first(Val x, bool already) { return already ? x : transpose(x, {0, 2, 1, 3}); }

// Which keys take part, broadcast to the scores. Absent if all do.
Val visible_keys(const Attention& attrs, const AttentionInputs& inputs, Val scores) {
  Val visible;
  const auto restrict_to = [&](Val condition) { visible = visible ? visible & condition : condition; };
  const Val key = iota(size_of(scores, 3));
  Val position = unsqueeze(iota(size_of(scores, 2)), {1});
  if (inputs.offsets) position = position + unsqueeze(inputs.offsets, {1, 2, 3});
  if (inputs.key_counts) restrict_to(key < unsqueeze(inputs.key_counts, {1, 2, 3}));
  if (attrs.before >= 0) restrict_to(position - key <= scores.builder().integer(attrs.before));
  if (attrs.after >= 0) restrict_to(key - position <= scores.builder().integer(attrs.after));
  return visible;
}

}  // namespace

const OpDef Attention::def = {.name = "Attention",
                              .infer = infer_attention,
                              .gradient = attention_gradient,
                              .shape_inputs = inputs_at(kLengths)};
const OpDef PackedAttention::def = {
    .name = "PackedAttention", .infer = infer_packed_attention, .shape_inputs = inputs_at(kSizes)};

std::string Attention::describe() const {
  std::string description = text("scale={:g}", scale);
  if (softcap != 0) description += text(" softcap={:g}", softcap);
  if (before >= 0) description += text(" before={}", before);
  if (after >= 0) description += text(" after={}", after);
  if (guard != Guard::kNone) description += " guarded";
  return description;
}

Val attention(const Attention& attrs, const AttentionInputs& in) {
  if (in.q.dtype() == DType::kFloat64) return attention_by_stages(attrs, in).result;
  const auto full_rank = [](Val mask) { return mask ? with_rank(mask, 4) : mask; };
  return in.q.builder().add(
      attrs, {in.q, in.k, in.v, full_rank(in.bias), full_rank(in.keep), in.key_counts, in.offsets});
}

Val repeat_heads(Val x, Val q) {
  if (x.dim(1) == q.dim(1) || x.dim(1) == 1) return x;
  return flatten(expand(unsqueeze(x, {2}), {size_of(q, 1) / size_of(x, 1), 1, 1}), 1, 3);
}

AttentionStages attention_by_stages(const Attention& attrs, const AttentionInputs& in) {
  const Val q = with_heads_first(in.q, attrs.heads_first[0]);
  const Val k = repeat_heads(with_heads_first(in.k, attrs.heads_first[1]), q);
  const Val v = repeat_heads(with_heads_first(in.v, attrs.heads_first[2]), q);

  AttentionStages s;
  s.scaled = q.builder().add(MatMul{.transpose_b = true}, {q, k}) * attrs.scale;
  s.capped = attrs.softcap != 0 ? tanh(s.scaled / attrs.softcap) * attrs.softcap : s.scaled;
  const auto with_masks = [&](Val scores) {
    if (in.keep) scores = where(in.keep, scores, attrs.fill);
    if (in.bias) scores = scores + in.bias;
    const Val visible = visible_keys(attrs, in, scores);
    return visible ? where(visible, scores, -kInfinity) : scores;
  };
  s.masked = with_masks(s.capped);
  s.weights = softmax(s.masked, -1);
  if (attrs.guard == Attention::Guard::kMasked) {
    const auto is_hidden = [](Val scores) { return equal(max_keep(scores, {3}), -kInfinity); };
    s.weights = where(is_hidden(s.masked) | is_hidden(with_masks(full_like(s.capped, 0))), 0, s.weights);
  } else if (attrs.guard == Attention::Guard::kNaN) {
    s.weights = where(equal(s.weights, s.weights), s.weights, 0);
  }
  s.result = transpose(matmul(s.weights, v), {0, 2, 1, 3});
  return s;
}

}  // namespace sardonyx
