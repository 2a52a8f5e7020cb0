// Attention is recognised in two steps. One rule turns softmax(scores) v into the primitive, whatever scales
// and masks the scores. Another then has the primitive take in what surrounds its operands: scales,
// transposes of heads, and repeated key and value heads.

#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "passes/pattern.h"

namespace sardonyx {
namespace {

// Between the product and the softmax.
constexpr int kMostSteps = 8;

/// An input of the node that makes `x`.
Val operand(Val x, size_t index) { return x.builder().val(x.var()->producer()->input(index)); }

bool is_made_by(Val x, Math fn) { return math_of(x.var()) != nullptr && math_of(x.var())->fn == fn; }
bool is_private(Val x) { return x.var()->uses().size() == 1; }

/// Attention computes in float32, so a cast between that and a 16-bit float only rounds.
bool is_precision_cast(const Var& var) {
  const auto fits = [](DType d) {
    return d == DType::kFloat32 || d == DType::kFloat16 || d == DType::kBFloat16;
  };
  return fits(var.type.dtype) && fits(var.producer()->input(0)->type.dtype);
}

struct Product {
  Val x;
  double factor;
};

/// Splits off a constant factor or divisor, if it is moderate enough to be applied elsewhere.
std::optional<Product> split_factor(Val x) {
  const bool divides = is_made_by(x, Math::kDiv);
  if (!divides && !is_made_by(x, Math::kMul)) return std::nullopt;
  for (size_t i = divides ? 1 : 0; i < 2; ++i) {
    const double number = operand(x, i).number().value_or(0);
    if (std::abs(number) > 1e-6 && std::abs(number) < 1e6 && operand(x, 1 - i).rank() == x.rank()) {
      return Product{operand(x, 1 - i), divides ? 1 / number : number};
    }
  }
  return std::nullopt;
}

/// The input of a softmax, in the primitive's terms.
struct Scores {
  Val product;  ///< q k'
  Attention attrs;
  Val bias;
  Val keep;
};

std::optional<Scores> read_scores(Val x, int depth = 0);

std::optional<Scores> read_scaled(const Product& scaled, int depth) {
  const bool capped = is_made_by(scaled.x, Math::kTanh) && is_private(scaled.x);
  std::optional<Scores> s = read_scores(capped ? operand(scaled.x, 0) : scaled.x, depth);
  if (!s || s->keep || s->attrs.softcap != 0 || (capped && s->bias)) return std::nullopt;
  s->attrs.scale *= scaled.factor;
  if (capped) s->attrs.softcap = scaled.factor;
  if (s->bias) s->bias = s->bias * scaled.factor;
  return s;
}

std::optional<Scores> read_sum(Val x, int depth) {
  const bool subtracts = is_made_by(x, Math::kSub);
  for (size_t i = 0; i < (subtracts ? 1 : 2); ++i) {
    std::optional<Scores> s = read_scores(operand(x, i), depth);
    if (!s) continue;
    const Val term = subtracts ? -operand(x, 1) : operand(x, 1 - i);
    s->bias = s->bias ? cast(s->bias, term.dtype()) + term : term;
    return s;
  }
  return std::nullopt;
}

std::optional<Scores> read_filled(Val x, int depth) {
  const size_t filler = operand(x, 1).number() ? 1 : 2;
  const std::optional<double> fill = operand(x, filler).number();
  std::optional<Scores> s =
      fill && !std::isnan(*fill) ? read_scores(operand(x, 3 - filler), depth) : std::nullopt;
  if (!s || s->keep) return std::nullopt;
  s->keep = filler == 1 ? ~operand(x, 0) : operand(x, 0);
  s->attrs.fill = *fill;
  if (s->bias) s->bias = where(s->keep, s->bias, 0);
  return s;
}

std::optional<Scores> read_scores(Val x, int depth) {
  if (++depth > kMostSteps || !is_private(x)) return std::nullopt;
  if (produced_by<MatMul>(x.var()) != nullptr) return Scores{x};
  if (const std::optional<Product> scaled = split_factor(x)) return read_scaled(*scaled, depth);
  if (is_made_by(x, Math::kAdd) || is_made_by(x, Math::kSub)) return read_sum(x, depth);
  if (is_made_by(x, Math::kWhere)) return read_filled(x, depth);
  if (is_made_by(x, Math::kCast) && is_precision_cast(*x.var())) return read_scores(operand(x, 0), depth);
  return std::nullopt;
}

Val swapped_if(bool swap, Val x) { return swap ? move_axis(x, -1, -2) : x; }

/// Sizes that are read from the scores would keep those alive. Where the result of the attention has the same
/// sizes and comes in time, they are read from that instead.
void read_sizes_from_result(Graph& graph, Var* x, Var* result, int depth = 0) {
  if (x->producer() == nullptr || x->type.rank() != result->type.rank() || depth > kMostSteps) return;
  for (const Use& use : std::vector(x->uses())) {
    const Sizes* sizes = use.node->is_return() ? nullptr : use.node->op.as<Sizes>();
    const auto is_alike = [&](const Sizes::Pick& pick) {
      return pick.input != static_cast<int>(use.index) ||
             x->type.dims[pick.number] == result->type.dims[pick.number];
    };
    if (sizes == nullptr || !std::ranges::all_of(sizes->picks, is_alike)) continue;
    const std::vector<Node*> nodes = graph.nodes();
    if (std::ranges::find(nodes, result->producer()) < std::ranges::find(nodes, use.node))
      graph.set_input(use.node, use.index, result);
  }
  if (math_of(x) == nullptr) return;
  for (Var* input : x->producer()->inputs()) {
    read_sizes_from_result(graph, input, result, depth + 1);
  }
}

Rewrite build_attention(Scores s, Val v, int rank) {
  const auto [transpose_q, transpose_k] = *produced_by<MatMul>(s.product.var());
  const Val q = operand(s.product, 0);
  const Val k = operand(s.product, 1);
  if (rank > 4) return decline("there are more than two leading axes");
  if (k.is_constant() || v.is_constant()) return decline("constant weights are quicker as packed matrices");
  if (q.dtype() == DType::kFloat64 || v.dtype() != q.dtype() || (s.bias && s.bias.dtype() != q.dtype())) {
    return decline("the dtypes do not suit the primitive");
  }
  // A single leading axis is the batch.
  const auto in_heads = [&](Val x) {
    return !x ? x : rank == 4 ? with_rank(x, 4) : unsqueeze(with_rank(x, 3), {1});
  };
  const AttentionInputs in{in_heads(swapped_if(transpose_q, q)), in_heads(swapped_if(!transpose_k, k)),
                           in_heads(v), in_heads(s.bias), in_heads(s.keep)};
  s.attrs.heads_first = {true, true, true};
  const Val result = attention(s.attrs, in);
  if (rank == 4) return transpose(result, {0, 2, 1, 3});
  return squeeze(result, rank == 3 ? Axes{2} : Axes{0, 2});
}

Pattern perhaps_cast(const Pattern& x) { return one_of({x, math(Math::kCast, {x}).when(is_precision_cast)}); }

Rule fuse_attention() {
  const Pattern scores = any();
  const Pattern v = any();
  const Pattern softmax = op<Softmax>({scores});
  const Pattern weights = perhaps_cast(softmax);
  const Pattern is_number = math(Math::kEqual, {weights, weights});
  const Pattern guarded = one_of({math(Math::kWhere, {math(Math::kNot, {is_number}), 0.0, weights}),
                                  math(Math::kWhere, {is_number, weights, 0.0})});
  return {"attention", op<MatMul>({one_of({weights, perhaps_cast(guarded)}), v}), [=](Match& m) -> Rewrite {
            const MatMul& product = m.root().op.attrs<MatMul>();
            if (m.attrs<Softmax>(softmax) != Softmax{m[scores].rank() - 1, false} || product.transpose_a) {
              return decline("it is no softmax over the keys");
            }
            read_sizes_from_result(m.builder().graph(), m[scores].var(), m.result().var());
            std::optional<Scores> s = read_scores(m[scores]);
            if (!s) return decline("the scores are no scaled and masked product, or are used elsewhere");
            if (m[guarded]) s->attrs.guard = Attention::Guard::kNaN;
            return build_attention(*s, swapped_if(product.transpose_b, m[v]), m.result().rank());
          }};
}

/// x before each of its heads was repeated, as [batch, heads, 1, length, size] expanded and then merged.
Val before_repeating_heads(Val x) {
  if (x.var()->producer() == nullptr || !x.var()->producer()->op.def().reshapes) return {};
  const Val repeated = operand(x, 0);
  if (produced_by<Expand>(repeated.var()) == nullptr || repeated.rank() != 5) return {};
  const Val once = operand(repeated, 0);
  if (once.rank() != 5 || once.dim(2) != 1 || x.dim(1) != repeated.dim(1) * repeated.dim(2)) return {};
  for (const int axis : {0, -2, -1}) {
    if (x.dim(axis) != repeated.dim(axis) || x.dim(axis) != once.dim(axis)) return {};
  }
  const bool was_unsqueezed =
      produced_by<Regroup>(once.var()) != nullptr &&
      operand(once, 0).dims() == Dims{once.dim(0), once.dim(1), once.dim(3), once.dim(4)};
  return was_unsqueezed ? operand(once, 0) : squeeze(once, {2});
}

/// Takes one step into the primitive, and returns what is then left of the operand. Absent if there is none.
Val absorb(Attention& attrs, size_t input, Val x) {
  const auto* moved = produced_by<Transpose>(x.var());
  if (moved != nullptr && moved->permutation == Axes{0, 2, 1, 3}) {
    attrs.heads_first.at(input) ^= true;
    return operand(x, 0);
  }
  const std::optional<Product> scaled = input != Attention::kValue ? split_factor(x) : std::nullopt;
  if (scaled && is_private(x)) {
    attrs.scale *= scaled->factor;
    return scaled->x;
  }
  return input != Attention::kQuery && attrs.heads_first.at(input) ? before_repeating_heads(x) : Val();
}

Rule attention_operands() {
  return {"attention operands", op<Attention>(), [](Match& m) -> Rewrite {
            Attention attrs = m.root().op.attrs<Attention>();
            Vals inputs = m.builder().vals(m.root().inputs());
            bool changed = false;
            for (const size_t i : {Attention::kQuery, Attention::kKey, Attention::kValue}) {
              for (Val rest; (rest = absorb(attrs, i, inputs[i])); changed = true) inputs[i] = rest;
            }
            return changed ? m.builder().add(attrs, inputs) : decline("there is nothing to take in");
          }};
}

}  // namespace

Rules attention_rules() { return {fuse_attention(), attention_operands()}; }

}  // namespace sardonyx
