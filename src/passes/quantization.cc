// A quantized model is written as a float one with conversions round each operator:
//
//   Quantize(relu(Conv(Dequantize(x), Dequantize(w))))
//
// One rule makes the product an integer one with a float result, and each of the others takes one more of the
// nodes that follow into it. Every step is right by itself, so a model that stops half way still gains.

#include "passes/quantization.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/integer_product.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "passes/pattern.h"

namespace sardonyx {
namespace {

using enum IntegerProduct::Input;

bool is_single(const Var* var) { return var->type.known_size() == 1; }

/// Whether the values vary along `axis` at most, when broadcast to `target`, and do not enlarge it.
bool varies_only_along(Val values, Val target, int axis) {
  const int skipped = target.rank() - values.rank();
  for (int a = 0; a < values.rank() && skipped >= 0; ++a) {
    if (values.dim(a) != 1 && (a + skipped != axis || values.dim(a) != target.dim(axis))) return false;
  }
  return skipped >= 0;
}

bool is_per_column(Val values, Val result) { return varies_only_along(values, result, result.rank() - 1); }
Val as_list(Val values) { return flatten(values, 0, values.rank()); }

/// A Quantize or Dequantize with one scale and one zero point.
bool is_per_tensor(const Var& var) {
  const Node& node = *var.producer();
  return is_single(node.input(1)) && is_single(node.input(2)) &&
         node.input(0)->type.rank() == var.type.rank();
}

/// The inputs of a Quantize or a Dequantize.
Quantized inputs_of(Val conversion) {
  const Vals inputs = conversion.builder().vals(conversion.var()->producer()->inputs());
  return {inputs[0], inputs[1], inputs[2]};
}

/// Constant parameters between float32 and an 8-bit integer, with a scale that is positive and ordinary.
struct Grid {
  DType dtype;
  float scale;
  int zero;
  bool operator==(const Grid&) const = default;
};

std::optional<Grid> grid_of(Val conversion) {
  const auto [values, scale, zero] = inputs_of(conversion);
  const double step = scale.number().value_or(0);
  if (!is_per_tensor(*conversion.var()) || !is_8_bit_integer(zero.dtype()) || !zero.number() ||
      scale.dtype() != DType::kFloat32 || !(step > 1e-30 && step < 1e30)) {
    return std::nullopt;
  }
  return Grid{zero.dtype(), static_cast<float>(step), static_cast<int>(*zero.number())};
}

/// The bounds of a clamp that may be absent, in steps of a grid.
IntegerProduct::Clamp in_steps(Val clamped, const Grid& grid) {
  if (!clamped) return {};
  const MathOp& op = *math_of(clamped.var());
  return {static_cast<float>(op.alpha) / grid.scale, static_cast<float>(op.beta) / grid.scale};
}

Pattern clamp_of(const Pattern& x) {
  return math(Math::kClamp, {x}).when([](const Var& var) {
    return math_of(&var)->alpha <= math_of(&var)->beta;
  });
}

/// An IntegerProduct that stops at the stage of this dtype.
Pattern product_up_to(DType dtype) {
  return op<IntegerProduct>().when([dtype](const Var& var) { return var.type.dtype == dtype; });
}

Rule product_of_dequantized() {
  const Pattern x = op<Dequantize>().when(is_per_tensor).shared();
  const Pattern w = op<Dequantize>().shared();
  const Pattern convolution = op<Conv>({x, w});
  const Pattern product = op<MatMul>({x, w});
  return {"integer product", one_of({convolution, product}), [=](Match& m) -> Rewrite {
            const Quantized input = inputs_of(m[x]);
            const Quantized weights = inputs_of(m[w]);
            if (!is_8_bit_integer(input.values.dtype()) || !is_8_bit_integer(weights.values.dtype())) {
              return decline("an operand is no 8-bit integer");
            }
            IntegerProduct op;
            int column_axis = 0;
            if (m[convolution]) {
              op.window = m.attrs<Conv>(convolution).window;
              op.groups = m.attrs<Conv>(convolution).groups;
            } else {
              if (m.attrs<MatMul>(product).transpose_a || m[w].rank() != 2)
                return decline("it is no dense layer");
              op.transpose_weights = m.attrs<MatMul>(product).transpose_b;
              column_axis = op.transpose_weights ? 0 : 1;
            }
            if (!varies_only_along(weights.scale, weights.values, column_axis) ||
                !varies_only_along(weights.zero, weights.values, column_axis)) {
              return decline("the weights' scale varies within a sum");
            }
            // A longer sum could wrap in 32 bits, which the model's float one does not.
            const int64_t size = m[w].type().known_size().value_or(INT64_MAX);
            if (size == INT64_MAX ||
                size / std::max<int64_t>(m[w].dim(column_axis).value(), 1) > INT32_MAX / (255 * 255)) {
              return decline("the sum may be too long");
            }
            Val scale = as_list(input.scale) * as_list(weights.scale);
            if (Var* own = m.root().input(3)) scale = scale * m.builder().val(own);
            return integer_product(op, {.x = input.values,
                                        .weights = weights.values,
                                        .x_zero = input.zero,
                                        .weights_zero = weights.zero,
                                        .scale = scale,
                                        .bias = m.builder().val(m.root().input(2))});
          }};
}

/// The product that `pattern` matched, to be built again with more stages.
struct Extended {
  Extended(const Match& m, const Pattern& pattern)
      : op(m.attrs<IntegerProduct>(pattern)), operands(IntegerOperands::of(m.builder(), m.node(pattern))) {}
  Val build() const { return integer_product(op, operands); }

  IntegerProduct op;
  IntegerOperands operands;
};

Rule scale_into_product() {
  const Pattern sums = product_up_to(DType::kInt32);
  const Pattern scale = any();
  return {"scale into integer product", math(Math::kCast, {sums}) * scale, [=](Match& m) -> Rewrite {
            if (m[scale].dtype() != DType::kFloat32 || !is_per_column(m[scale], m[sums])) {
              return decline("the scale is not one float32 for each column");
            }
            Extended product(m, sums);
            product.operands.scale = as_list(m[scale]);
            return product.build();
          }};
}

Rule bias_into_product() {
  const Pattern real = product_up_to(DType::kFloat32);
  const Pattern bias = any();
  return {"bias into integer product", real + bias, [=](Match& m) -> Rewrite {
            Extended product(m, real);
            if (product.operands.bias || !is_per_column(m[bias], m[real]))
              return decline("it is no first bias");
            product.operands.bias = as_list(m[bias]);
            return product.build();
          }};
}

Rule quantize_into_product() {
  const Pattern real = product_up_to(DType::kFloat32);
  const Pattern clamped = clamp_of(real);
  return {"quantize into integer product", op<Quantize>({one_of({real, clamped})}), [=](Match& m) -> Rewrite {
            const std::optional<Grid> grid = grid_of(m.result());
            if (!grid) return decline("it is not to one constant 8-bit grid");
            Extended product(m, real);
            product.op.clamp = in_steps(m[clamped], *grid);
            product.operands.scale = product.operands.scale / grid->scale;
            if (product.operands.bias) product.operands.bias = product.operands.bias / grid->scale;
            product.operands.y_zero = inputs_of(m.result()).zero;
            return product.build();
          }};
}

Rule addition_into_product() {
  const Pattern y = op<IntegerProduct>().when([](const Var& var) {
    return var.producer()->input(kYZero) != nullptr && var.producer()->input(kAddend) == nullptr;
  });
  const Pattern own = op<Dequantize>({y});
  const Pattern other = op<Dequantize>().shared();
  const Pattern sum = own + other;
  const Pattern clamped = clamp_of(sum);
  return {"addition into integer product", op<Quantize>({one_of({sum, clamped})}), [=](Match& m) -> Rewrite {
            Extended product(m, y);
            const auto first = grid_of(m[own]);
            const auto second = grid_of(m[other]);
            const auto total = grid_of(m.result());
            product.operands.addend = inputs_of(m[other]).values;
            if (!first || !second || !total || product.operands.addend.type() != m[y].type() ||
                product.operands.addend.var() == m[y].var() ||
                product.operands.y_zero.number() != first->zero) {
              return decline("the terms are not two tensors of one type on constant grids");
            }
            product.op.addition = {first->scale, second->scale, second->zero,
                                   total->scale, total->zero,   in_steps(m[clamped], *total)};
            return product.build();
          }};
}

Rule there_and_back() {
  const Pattern q = any();
  const Pattern real = op<Dequantize>({q}).shared();
  return {"dequantize and back", op<Quantize>({real}), [=](Match& m) -> Rewrite {
            const std::optional<Grid> grid = grid_of(m[real]);
            return grid && grid == grid_of(m.result()) ? m[q] : decline("the grids differ");
          }};
}

/// Moving or picking elements comes first, while they are small.
Rule move_before_dequantize() {
  const Pattern real = op<Dequantize>().when(is_per_tensor).shared();
  const Pattern highest = op<Pool>({real});
  return {"move before dequantize",
          one_of({op<Transpose>({real}), op<Reshape>({real}), op<Regroup>({real}), op<Slice>({real}),
                  op<Gather>({real}), highest}),
          [=](Match& m) -> Rewrite {
            if (m[highest] && (m.attrs<Pool>(highest).kind != Pool::Kind::kMax ||
                               m.root().outputs().size() > 1 || !grid_of(m[real]))) {
              return decline("the pool is no plain maximum on a rising grid");
            }
            const auto [values, scale, zero] = inputs_of(m[real]);
            Vals inputs = m.builder().vals(m.root().inputs());
            inputs.front() = values;
            return dequantize(m.builder().add(m.root().op, inputs), reshape(scale, {}), reshape(zero, {}));
          }};
}

Rule quantize_before_concat() {
  const Pattern joined = op<Concat>();
  return {"quantize before concat", op<Quantize>({joined}).when(is_per_tensor), [=](Match& m) -> Rewrite {
            const auto [values, scale, zero] = inputs_of(m.result());
            Vals parts = m.builder().vals(m.node(joined).inputs());
            for (Val& part : parts) part = m.builder().add(m.root().op, {part, scale, zero});
            return m.builder().add(m.node(joined).op, parts);
          }};
}

Val real_zero(Val zero) { return zero.number() == 0 ? Val() : cast(zero, DType::kFloat32); }

Val expand_quantize(const Quantized& inputs, bool saturate) {
  const DType to = inputs.zero.dtype();
  const Val quotient = inputs.values / inputs.scale;
  Val steps = cast(is_integer(to) ? round(quotient) : quotient, DType::kFloat32);
  if (const Val zero = real_zero(inputs.zero)) steps = steps + zero;
  if (is_integer(to)) steps = clamp(steps, range_of(to).low, range_of(to).high);
  return apply({.fn = Math::kCast, .to = to, .saturate = saturate}, steps);
}

Val expand_dequantize(const Quantized& inputs) {
  const Val steps = cast(inputs.values, DType::kFloat32);
  const Val zero = real_zero(inputs.zero);
  return (zero ? steps - zero : steps) * inputs.scale;
}

/// The arithmetic of a Quantize, a Dequantize or an Elementwise.
Val as_arithmetic(const Op& op, const Vals& inputs) {
  if (const auto* quantizes = op.as<Quantize>())
    return expand_quantize({inputs[0], inputs[1], inputs[2]}, quantizes->saturate);
  return op.is<Dequantize>() ? expand_dequantize({inputs[0], inputs[1], inputs[2]})
                             : inputs[0].builder().add(op, inputs);
}

/// A value that depends on nothing but the same element of one 8-bit tensor has only 256 cases. They are
/// folded node by node, and where they are quantized again the whole function, such as a SiLU, becomes one
/// ByteMap.
class Tabulator {
 public:
  explicit Tabulator(Graph& graph) : graph_(graph) {}

  void visit(Node& node) {
    if (!node.op.is<Dequantize>() && !node.op.is<Quantize>() && !node.op.is<Elementwise>()) return;
    Builder builder(graph_, &node);
    Var* source = nullptr;
    Vals inputs = builder.vals(node.inputs());
    for (Val& input : inputs) {
      if (input.number()) {
        input = reshape(input, {});
        continue;
      }
      const Table table = node.op.is<Dequantize>() ? table_of_bytes(input) : tables_[input.var()];
      if (table.source == nullptr || (source != nullptr && source != table.source)) return;
      source = table.source;
      input = builder.constant(table.cases);
    }
    if (source == nullptr || source->type.rank() != node.output()->type.rank()) return;
    const Val cases = as_arithmetic(node.op, inputs);
    if (!cases.is_constant()) return;
    Var* result = node.output();
    if (node.op.is<Quantize>() && is_8_bit_integer(cases.dtype())) {
      result = builder.add(ByteMap{}, {builder.val(source), cases}).var();
      graph_.replace(node.output(), result);
    }
    tables_[result] = {source, cases.var()->constant};
  }

 private:
  struct Table {
    Var* source = nullptr;
    std::shared_ptr<const Constant> cases;
  };

  Table table_of_bytes(Val q) {
    Table& table = tables_[q.var()];
    if (table.source == nullptr && is_8_bit_integer(q.dtype())) {
      Tensor all(q.dtype(), {256});
      std::iota(static_cast<uint8_t*>(all.data()), static_cast<uint8_t*>(all.data()) + 256, uint8_t{0});
      table = {q.var(), std::make_shared<const Constant>(std::move(all))};
    }
    return table;
  }

  Graph& graph_;
  std::unordered_map<const Var*, Table> tables_;
};

}  // namespace

void use_integer_products(Graph& graph) {
  static const Rules rules = {product_of_dequantized(), scale_into_product(),    bias_into_product(),
                              quantize_into_product(),  addition_into_product(), there_and_back(),
                              move_before_dequantize(), quantize_before_concat()};
  const auto is_quantized = [](const Node* node) {
    return node->op.is<Quantize>() || node->op.is<Dequantize>() || node->op.is<IntegerProduct>();
  };
  if (std::ranges::none_of(graph.nodes(), is_quantized)) return;
  apply_rules(graph, rules);
  Tabulator tabulator(graph);
  for (Node* node : graph.nodes()) {
    if (!node->erased()) tabulator.visit(*node);
  }
  graph.prune();
}

void expand_quantizers(Graph& graph, FunctionRef<bool(const Node&)> has_kernel) {
  for (Node* node : graph.nodes()) {
    if (node->erased() || (node->op.is<Quantize>() ? has_kernel(*node) : !node->op.is<Dequantize>()))
      continue;
    Builder builder(graph, node);
    graph.replace(node->output(), as_arithmetic(node->op, builder.vals(node->inputs())).var());
  }
}

}  // namespace sardonyx
