// A rotary embedding weighs each element and its partner. Spelled out, the partners are first copied into
// place.

#include "cpu/rotate_pairs.h"

#include <algorithm>
#include <array>

#include "cpu/kernels/rotate.h"
#include "ir/infer.h"
#include "ops/movement.h"
#include "runtime/kernel.h"

namespace sardonyx::cpu {
namespace {

/// (x, cos, sin): x * cos + partners(x) * sin. A row, which holds whole pairs, has the same shape in all
/// three, and the axes before it broadcast.
struct RotatePairs {
  static const OpDef def;
  Pairing pairing = Pairing::kHalves;
  int row_axes = 1;

  bool operator==(const RotatePairs&) const = default;
};

void infer_rotate_pairs(Infer& s) {
  s.add(DType::kFloat32, broadcast(broadcast(s.in(0).dims, s.in(1).dims), s.in(2).dims));
}

const OpDef RotatePairs::def = {.name = "RotatePairs", .infer = infer_rotate_pairs};

Rewrite rotate(const RotatePairs& op, const Vals& inputs) {
  const Val x = inputs[0];
  if (x.dtype() != DType::kFloat32) return decline("not float32");
  for (const Val& input : inputs) {
    for (int back = 1; back <= op.row_axes; ++back) {
      if (input.rank() < back || !x.dim(-back).known() || input.dim(-back) != x.dim(-back))
        return decline("the rows may differ in shape");
    }
  }
  return x.builder().add(op, inputs);
}

/// As the rotary operators are imported: the pairs lie along an axis of their own, which is reversed.
Rule reversed_pairs() {
  const Pattern x = any();
  const Pattern cos = any();
  const Pattern sin = any();
  const Pattern partners = op<Slice>({x});
  return {"reversed pairs", x * cos + partners * sin, [=](Match& m) -> Rewrite {
            const auto& [axes, steps] = m.attrs<Slice>(partners);
            const int rank = m[x].rank();
            if (rank < 2 || steps != Shape{-1} || axes[0] < rank - 2 || m[x].dim(axes[0]) != 2 ||
                m[partners].dim(axes[0]) != 2)
              return decline("the slice does not swap pairs");
            const Pairing pairing = axes[0] == rank - 1 ? Pairing::kNeighbours : Pairing::kHalves;
            return rotate({pairing, 2}, {m[x], m[cos], m[sin]});
          }};
}

/// Whether a Slice takes just the first (0) or the second (1) half of the last axis.
bool takes_half(const Node& node, int64_t which) {
  const auto& [axes, steps] = node.op.attrs<Slice>();
  const Type& whole = node.input(0)->type;
  const auto& starts = node.input(1)->contents;
  const auto& ends = node.input(2)->contents;
  if (axes != Axes{whole.rank() - 1} || steps != Shape{1} || !starts || !ends) return false;
  const auto [first, count] = slice_range(whole.dims.back(), starts->front(), ends->front(), 1);
  return count * 2 == whole.dims.back() && first == count * which;
}

/// As models spell it: x * cos + concat(-second half, first half) * sin.
Rule rotated_halves() {
  const Pattern x = any();
  const Pattern cos = any();
  const Pattern sin = any();
  const Pattern first = op<Slice>({x});
  const Pattern second = op<Slice>({x});
  const Pattern partners = op<Concat>({math(Math::kNeg, {second}), first});
  return {"rotated halves", x * cos + partners * sin, [=](Match& m) -> Rewrite {
            if (m.node(partners).inputs().size() != 2 || m.attrs<Concat>(partners).axis != m[x].rank() - 1 ||
                !takes_half(m.node(first), 0) || !takes_half(m.node(second), 1))
              return decline("the halves of the last axis do not change places");
            return rotate({Pairing::kSignedHalves, 1}, {m[x], m[cos], m[sin]});
          }};
}

/// An axis before the rows, with each input's stride.
struct OuterAxis {
  int64_t size = 1;
  std::array<int64_t, 3> strides = {};
};

/// Innermost first. There is at least one.
SmallVector<OuterAxis, 4> outer_axes(const Binding& b, int row_axes) {
  SmallVector<OuterAxis, 4> axes;
  for (int back = row_axes + 1; back <= b.out(0).rank(); ++back) {
    OuterAxis axis{b.out(0).dim(-back)};
    for (size_t i = 0; i < axis.strides.size(); ++i) {
      const Operand& input = b.in(i);
      if (back <= input.rank() && input.dim(-back) != 1)
        axis.strides[i] = input.size_between(input.rank() - back + 1, input.rank());
    }
    if (axis.size != 1) axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back({});
  return axes;
}

Step bind_rotate_pairs(Binding& b) {
  constexpr int64_t kGrainElements = 8192;
  const RotatePairs op = b.attrs<RotatePairs>();
  const Operand& y = b.out(0);
  const int64_t width = y.size_between(y.rank() - op.row_axes, y.rank());
  b.may_overwrite(0, 0);
  return [=, axes = outer_axes(b, op.row_axes), rows = y.size / width](const Call& call) {
    call.team.for_ranges(rows, ceil_div(kGrainElements, width),
                         [&](int64_t row, int64_t end, int /*worker*/) {
                           while (row < end) {
                             std::array<StridedRows, 3> inputs;
                             for (size_t i = 0; i < inputs.size(); ++i)
                               inputs[i] = {call.in<float>(i), axes[0].strides[i]};
                             int64_t rest = row;
                             for (const auto& [size, strides] : axes) {
                               for (size_t i = 0; i < inputs.size(); ++i)
                                 inputs[i].data += rest % size * strides[i];
                               rest /= size;
                             }
                             const int64_t count = std::min(end - row, axes[0].size - row % axes[0].size);
                             rotate_rows({op.pairing, count, width, inputs[0], inputs[1], inputs[2],
                                          call.out<float>(0) + row * width});
                             row += count;
                           }
                         });
  };
}

}  // namespace

Rules rotation_rules() { return {reversed_pairs(), rotated_halves()}; }

KernelTable rotation_kernels() { return {{RotatePairs::def, bind_rotate_pairs}}; }

}  // namespace sardonyx::cpu
