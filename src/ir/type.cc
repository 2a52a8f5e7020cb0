#include "ir/type.h"

#include "base/check.h"
#include "base/scalar.h"
#include "ir/most_axes.h"

namespace sardonyx {

Type Type::of_rank(DType dtype, size_t rank) {
  check_rank(rank);
  Dims dims(rank);
  for (Dim& dim : dims) dim = Dim::unknown();
  return tensor(dtype, std::move(dims));
}

const Dim& Type::dim(int axis) const { return dims[normalize_axis(axis, rank())]; }

std::optional<int64_t> Type::known_size() const {
  if (!is_ranked_tensor() || !all_known(dims)) return std::nullopt;
  return product(dims).value();
}

std::string to_string(const Type& type) {
  std::string name = text("{}{}", type.dtype, type.ranked ? to_string(type.dims) : "[...]");
  if (type.kind == Type::Kind::kUnknown) name = "unknown";
  if (type.kind == Type::Kind::kSequence) name = "seq(" + name + ")";
  if (type.kind == Type::Kind::kMap) name = text("map({})", type.dtype);
  return type.optional ? "optional(" + name + ")" : name;
}

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Facts Facts::of(std::shared_ptr<const Constant> constant) {
  Facts facts{.type = Type::tensor(constant->dtype(), to_dims(constant->shape()))};
  const DType dtype = constant->dtype();
  if ((dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool) &&
      constant->size() <= kMostContents) {
    const Tensor& tensor = constant->tensor();
    facts.contents.emplace().reserve(static_cast<size_t>(tensor.size()));
    for (int64_t i = 0; i < tensor.size(); ++i) facts.contents->emplace_back(load_int(tensor, i));
  }
  facts.constant = std::move(constant);
  return facts;
}

void Facts::settle() {
  if (constant != nullptr || !contents || !all_known(*contents)) return;
  Tensor tensor(type.dtype, to_shape(type.dims));
  for (int64_t i = 0; i < tensor.size(); ++i) store_int(type.dtype, tensor.data(), i, (*contents)[i].value());
  constant = std::make_shared<const Constant>(std::move(tensor));
}

}  // namespace sardonyx
