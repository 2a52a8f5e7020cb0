#include "onnx/heads.h"

#include <cmath>

#include "ops/elementwise.h"
#include "ops/movement.h"

namespace sardonyx::onnx {

Val split_heads(Val x, int64_t heads) {
  require(x.rank() == 3 && heads > 0, "cannot split {} into {} heads", x.type(), heads);
  return reshape(x, {shape_of(x, {0, 1}), heads, size_of(x, 2) / x.builder().integer(heads)});
}

Val swap_heads_and_length(Val x) { return transpose(x, {0, 2, 1, 3}); }

Scaled with_default_scale(Val q, std::optional<double> scale) {
  if (scale) return {q, *scale};
  if (q.dim(-1).known()) return {q, 1 / std::sqrt(static_cast<double>(q.dim(-1).value()))};
  return {q / cast(sqrt(cast(size_of(q, -1), DType::kFloat64)), q.dtype()), 1};
}

Val rotate_pairs(Val x, Val cos, Val sin, bool interleaved) {
  const Val half = size_of(cos, -1);
  const Val width = half * 2;
  require(!provably_at_most(x.dim(-1) + 1, cos.dim(-1) * 2), "cannot rotate {} by the angles {}", x.type(),
          cos.type());
  // With each pair swapped, it is one elementwise expression: x * (cos, cos) + swapped * (-sin, sin).
  const Val turned = slice(x, -1, 0, width);
  const Val leading = shape_of(x, axis_range(0, x.rank() - 1));
  const Val pairs = interleaved ? reshape(turned, {leading, half, 2}) : reshape(turned, {leading, 2, half});
  const int axis = pairs.rank() - (interleaved ? 1 : 2);
  const auto for_pairs = [&](Val first, Val second) {
    return concat({unsqueeze(first, {axis}), unsqueeze(second, {axis})}, axis);
  };
  const Val rotated = pairs * for_pairs(cos, cos) + slice(pairs, axis, 1, -3, -1) * for_pairs(-sin, sin);
  Vals parts = {flatten(rotated, pairs.rank() - 2, pairs.rank())};
  if (x.dim(-1) != cos.dim(-1) * 2) parts.push_back(slice(x, -1, width, kToEnd));
  return concat(parts, -1);
}

}  // namespace sardonyx::onnx
