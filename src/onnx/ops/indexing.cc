// The operators that read, write or find elements by index.

#include "ops/indexing.h"

#include <algorithm>
#include <cstring>

#include "onnx/import.h"
#include "ops/elementwise.h"

namespace sardonyx::onnx {
namespace {

/// Zero, false or the empty string.
Val zero_like(Val x) {
  Tensor zero(x.dtype(), {});
  std::memset(zero.data(), 0, zero.byte_size());
  return x.builder().constant(std::move(zero));
}

Val as_index(Val number) { return reshape(cast(number, DType::kInt64), {}); }

/// Indices whose last axis, the length of a tuple, is known: it decides the result's rank.
Val index_tuples(Import& n) {
  const Val indices = n.input(1);
  if (indices.dim(-1).known()) return indices;
  return reshape(indices,
                 {shape_of(indices, axis_range(0, indices.rank() - 1)), n.constant(1).shape().back()});
}

Reduction reduction_attr(Import& n) {
  const std::string name = n.string_attr("reduction", "none");
  if (name == "add") return Reduction::kAdd;
  if (name == "mul") return Reduction::kMul;
  if (name == "min") return Reduction::kMin;
  if (name == "max") return Reduction::kMax;
  if (name == "mean") return Reduction::kMean;
  require(name == "none", "the reduction is '{}', but must be none, add, mul, min, max or mean", name);
  return Reduction::kReplace;
}

Val gather_elements(Import& n) {
  return n.builder().add(GatherElements{n.axis_attr("axis", n.input(0).rank(), 0)}, {n.input(0), n.input(1)});
}

Val gather_nd(Import& n) {
  const int64_t batch_axes = n.int_attr("batch_dims", 0);
  require(batch_axes >= 0 && batch_axes <= n.input(0).rank(), "batch_dims is {}, but the input is {}",
          batch_axes, n.input(0).type());
  return n.builder().add(GatherND{static_cast<int>(batch_axes)}, {n.input(0), index_tuples(n)});
}

Val scatter_elements(Import& n) {
  const ScatterElements op{n.axis_attr("axis", n.input(0).rank(), 0), reduction_attr(n)};
  return n.builder().add(op, {n.input(0), n.input(1), n.input(2)});
}

Val scatter_nd(Import& n) {
  // The ranks give the length of a tuple, so the indices' values are not needed for it.
  Val indices = n.input(1);
  if (!indices.dim(-1).known()) {
    const int length = std::max(n.input(0).rank() + indices.rank() - 1 - n.input(2).rank(), 0);
    indices = reshape(indices, {shape_of(indices, axis_range(0, indices.rank() - 1)), length});
  }
  return n.builder().add(ScatterND{reduction_attr(n)}, {n.input(0), indices, n.input(2)});
}

Val tensor_scatter(Import& n) {
  const std::string mode = n.string_attr("mode", "linear");
  require(mode == "linear" || mode == "circular", "the mode is '{}', but must be linear or circular", mode);
  const WriteWindow op{n.axis_attr("axis", n.input(0).rank(), -2), mode == "circular"};
  return n.builder().add(op, {n.input(0), n.input(1), n.optional_input(2)});
}

Vals top_k(Import& n) {
  const int axis = n.axis_attr("axis", n.input(0).rank(), -1);
  const Val k = n.opset() < 10 ? n.builder().ints({n.int_attr("k")}) : n.input(1);
  const Vals best = n.builder().add_all(TopK{n.flag("largest", true)}, {move_axis(n.input(0), axis, -1), k});
  return {move_axis(best[0], -1, axis), move_axis(best[1], -1, axis)};
}

Val non_zero(Import& n) {
  const Val x = n.input(0);
  if (x.dtype() == DType::kString) return n.builder().add(NonZero{}, {~equal(x, zero_like(x))});
  return n.builder().add(NonZero{},
                         {is_float(x.dtype()) || is_integer(x.dtype()) ? cast(x, DType::kBool) : x});
}

/// The input and the axis to work along, which is all the elements in a row if none is named.
std::pair<Val, int> along_axis_or_flat(Import& n) {
  const Val x = n.input(0);
  return n.has("axis") ? std::pair(x, n.axis_attr("axis", x.rank())) : std::pair(flatten(x, 0, x.rank()), 0);
}

Val compress_slices(Import& n) {
  const auto [x, axis] = along_axis_or_flat(n);
  return compress(x, n.input(1), axis);
}

Vals unique(Import& n) {
  const auto [x, axis] = along_axis_or_flat(n);
  const Val rows = flatten(move_axis(x, axis, 0), 1, x.rank());
  const Vals groups = n.builder().add_all(GroupRows{n.flag("sorted", true)}, {rows});
  return {gather(x, groups[0], axis), groups[0], groups[1], groups[2]};
}

Val one_hot(Import& n) {
  const int rank = n.input(0).rank() + 1;
  const int axis = n.axis_attr("axis", rank, -1);
  const Val depth = as_index(n.input(1));
  Val indices = checked(cast(n.input(0), DType::kInt64), {depth}, "the depth must not be negative");
  if (n.input(0).dtype() != DType::kUInt64) indices = where(indices < 0, indices + depth, indices);
  const Val classes = unsqueeze(iota(depth), axis_range(1, rank - axis));
  const Val values = reshape(n.input(2), {2});
  return where(equal(unsqueeze(indices, {axis}), classes), slice(values, 0, 1, 2), slice(values, 0, 0, 1));
}

/// For the matrices in x's last two axes: each column's number, and as a column vector where diagonal k
/// crosses each row.
std::pair<Val, Val> columns_and_diagonal(Val x, Val k) {
  constexpr double kBeyondAnyMatrix = 0x1p61;
  return {iota(size_of(x, -1)),
          unsqueeze(iota(size_of(x, -2)) + maximum(minimum(k, kBeyondAnyMatrix), -kBeyondAnyMatrix), {1})};
}

Val eye_like(Import& n) {
  const Val x = n.input(0);
  require(x.rank() == 2, "expected a matrix, got {}", x.type());
  const auto [columns, diagonal] = columns_and_diagonal(x, n.builder().integer(n.int_attr("k", 0)));
  return cast(equal(columns, diagonal), n.dtype_attr("dtype", x.dtype()));
}

Val triangle(Import& n) {
  const Val x = n.input(0);
  require(x.rank() >= 2, "expected matrices, got {}", x.type());
  const auto [columns, diagonal] =
      columns_and_diagonal(x, n.has_input(1) ? as_index(n.input(1)) : n.builder().integer(0));
  return where(n.flag("upper", true) ? columns >= diagonal : columns <= diagonal, x, zero_like(x));
}

Val reverse_sequence(Import& n) {
  const Val x = n.input(0);
  const int64_t time_axis = n.int_attr("time_axis", 0);
  const int64_t batch_axis = n.int_attr("batch_axis", 1);
  require(x.rank() >= 2 && ((time_axis == 0 && batch_axis == 1) || (time_axis == 1 && batch_axis == 0)),
          "the time and batch axes must be the first two of {}, but are {} and {}", x.type(), time_axis,
          batch_axis);
  const int time = static_cast<int>(time_axis);
  const Val steps = size_of(x, time);
  const Val batch = size_of(x, 1 - time);
  // Looking each length up among those allowed makes any other an error.
  const Val given = reshape(cast(n.input(1), DType::kInt64), {batch});
  const Val lengths = unsqueeze(gather(iota(steps + 1), where(given < 0, steps + 1, given), 0), {time});
  const Val step = unsqueeze(iota(steps), {1 - time});
  const Val source = where(step < lengths, lengths - 1 - step, step);
  const Val entry = unsqueeze(iota(batch), {time});
  return gather(flatten(x, 0, 2), time == 0 ? source * batch + entry : entry * steps + source, 0);
}

}  // namespace

Family indexing_operators() {
  return {kOnnxDomain,
          {
              {"GatherElements", gather_elements},
              {"GatherND", gather_nd},
              {"Scatter", scatter_elements},
              {"ScatterElements", scatter_elements},
              {"ScatterND", scatter_nd},
              {"TensorScatter", tensor_scatter},
              {"TopK", top_k},
              {"NonZero", non_zero},
              {"Compress", compress_slices},
              {"Unique", unique},
              {"OneHot", one_hot},
              {"EyeLike", eye_like},
              {"Trilu", triangle},
              {"ReverseSequence", reverse_sequence},
          }};
}

}  // namespace sardonyx::onnx
