#include "ops/linear_attention.h"

#include "ops/expect.h"

namespace sardonyx {
namespace {

void infer_linear_attention(Infer& s) {
  constexpr DType kFloat = DType::kFloat32;
  const Type& q = s.in(LinearAttention::kQuery);
  require(q.rank() == 4 && q.dtype == kFloat, "the query must be float32 of rank 4, but is {}", q);
  const Dim& batch = q.dim(0);
  const Dim& length = q.dim(1);
  const Dim& key_size = q.dim(3);
  const Dim& key_heads = s.in(LinearAttention::kKey).dim(2);
  const Dim& heads = s.in(LinearAttention::kValue).dim(2);
  const Dim& value_size = s.in(LinearAttention::kValue).dim(3);
  const Dim result_heads = max(q.dim(2), heads);
  const auto divides = [](const Dim& part, const Dim& all) {
    return !part.known() || !all.known() || (part.value() > 0 && all.value() % part.value() == 0);
  };
  require(divides(key_heads, heads) && divides(heads, result_heads) && divides(q.dim(2), result_heads),
          "{} query, {} key and {} value heads cannot be shared evenly", q.dim(2), key_heads, heads);
  require(key_size != 0 && value_size != 0, "a head must not be empty");

  const auto one_or = [&](size_t input, const Dim& size) {
    return s.has(input) && may_equal(s.in(input).dim(-1), 1) ? Dim(1) : size;
  };
  const Dims state = {batch, heads, key_size, value_size};
  expect_input(s, LinearAttention::kKey, "the key", kFloat, {batch, length, key_heads, key_size});
  expect_input(s, LinearAttention::kValue, "the value", kFloat, {batch, length, heads, value_size});
  expect_input(s, LinearAttention::kState, "the state", kFloat, state);
  expect_input(s, LinearAttention::kDecay, "the decay", kFloat,
               {batch, length, heads, one_or(LinearAttention::kDecay, key_size)});
  expect_input(s, LinearAttention::kBeta, "beta", kFloat,
               {batch, length, one_or(LinearAttention::kBeta, heads)});

  s.add(kFloat, {batch, length, result_heads, value_size});
  s.add(kFloat, state);
  if (s.attrs<LinearAttention>().keeps_states) s.add(kFloat, {batch, length, heads, key_size, value_size});
}

}  // namespace

const OpDef LinearAttention::def = {.name = "LinearAttention", .infer = infer_linear_attention};

}  // namespace sardonyx
