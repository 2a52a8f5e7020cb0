#include "runtime/step.h"

#include <utility>

#include "base/scalar.h"
#include "runtime/memory_planner.h"

namespace sardonyx {

Operand Operand::of(const Type& type) {
  require(type.is_ranked_tensor(), "expected a tensor, got {}", type);
  Operand operand{.dtype = type.dtype, .shape = to_shape(type.dims)};
  operand.size = element_count(operand.shape);
  checked_mul(operand.size, static_cast<int64_t>(element_size(type.dtype)));
  return operand;
}

int64_t Operand::size_between(int first, int last) const {
  int64_t count = 1;
  for (int axis = first; axis < last; ++axis) count *= dim(axis);
  return count;
}

Shape Binding::ints(size_t index) const {
  const Tensor* value = in(index).value;
  ensure(value != nullptr, "a shape input is known at bind time");
  Shape elements;
  for (int64_t i = 0; i < value->size(); ++i) elements.push_back(load_int(*value, i));
  return elements;
}

size_t Binding::reserve(size_t& total, size_t bytes) {
  check_plannable(bytes);
  return std::exchange(total, total + round_up(bytes, kAlignment));
}

}  // namespace sardonyx
