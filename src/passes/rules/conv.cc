// Rules that fold a convolution's neighbours into it.

#include "ops/conv.h"

#include <cmath>

#include "base/scalar.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "passes/pattern.h"

namespace sardonyx {
namespace {

/// Whether it varies along the last axis alone.
bool is_per_channel(const Var& var) {
  return var.type.dims.empty() || product(var.type.dims) == var.type.dims.back();
}

bool is_finite_constant(Val x) {
  if (!x.is_constant()) return false;
  const Tensor& elements = x.var()->constant->tensor();
  for (int64_t i = 0; i < elements.size(); ++i) {
    if (!std::isfinite(load_double(elements, i))) return false;
  }
  return true;
}

/// conv * a becomes the convolution's scale, and conv + a or conv - a its bias.
Rule fold_affine(std::string_view name, Math fn) {
  const Pattern filter = one_of({op<Conv>(), op<ConvTranspose>()});
  const Pattern amount = constant().when(is_per_channel);
  return {name, math(fn, {filter, amount}), [=](Match& m) -> Rewrite {
            const Node& node = m.node(filter);
            const Dim channels = m[filter].dim(-1);
            if (!channels.known() || m.result().type() != m[filter].type()) return decline("it broadcasts");
            Vals inputs = m.builder().vals(node.inputs());
            inputs.resize(4);
            Val& bias = inputs[2];
            Val& scale = inputs[3];
            const Val values = expand(reshape(m[amount], {-1}), {channels.value()});
            if (fn == Math::kMul) {
              if (!inputs[1].is_constant()) return decline("the weights are not constant");
              scale = scale ? scale * values : values;
              if (bias) bias = bias * values;
            } else if (bias) {
              bias = apply(fn, bias, values);
            } else {
              bias = fn == Math::kAdd ? values : -values;
            }
            if ((bias && !is_finite_constant(bias)) || (scale && !is_finite_constant(scale)))
              return decline("the bias or the scale is no finite constant");
            return m.builder().add_all(static_cast<const Operation&>(node), inputs).front();
          }};
}

Rule fold_pad() {
  const Pattern x = any();
  const Pattern amounts = constant();
  const Pattern padded = op<Pad>({x, amounts});
  // The padding of a graph's input is still channels-first.
  const Pattern moved = op<Transpose>({padded});
  return {"pad into conv", op<Conv>({one_of({padded, moved})}), [=](Match& m) -> Rewrite {
            const auto& [axes, mode] = m.attrs<Pad>(padded);
            const Val fill = m.builder().val(m.node(padded).input(2));
            if (mode != Pad::Mode::kConstant || (fill && fill.number() != 0.0)) return decline("not zeros");
            Conv merged = m.root().op.attrs<Conv>();
            if (merged.window.padding != Window::Padding::kExplicit) return decline("automatic padding");
            const int rank = merged.window.rank();
            const Axes permutation =
                m[moved] ? m.attrs<Transpose>(moved).permutation : axis_range(0, rank + 2);
            const Tensor& pads = m[amounts].var()->constant->tensor();
            const int64_t count = std::ssize(axes);
            for (int64_t i = 0; i < 2 * count; ++i) {
              const int64_t amount = load_int(pads, i);
              const int axis = inverse(permutation)[axes[i % count]] - 1;
              if (amount == 0) continue;
              if (amount < 0 || axis < 0 || axis >= rank) return decline("it crops, or is not spatial");
              int64_t& total = merged.window.pads[i / count * rank + axis];
              total = checked_add(total, amount);
            }
            Vals inputs = m.builder().vals(m.root().inputs());
            inputs[0] = transpose(m[x], permutation);
            return m.builder().add(merged, inputs);
          }};
}

}  // namespace

Rules conv_rules() {
  return {fold_affine("scale into conv", Math::kMul), fold_affine("add into conv", Math::kAdd),
          fold_affine("subtract into conv", Math::kSub), fold_pad()};
}

}  // namespace sardonyx
