#include "onnx/import.h"

namespace sardonyx::onnx {
namespace {

template <class T>
Tensor list_of(const std::vector<T>& items) {
  return Tensor::of({std::ssize(items)}, items);
}

Val import_constant(Import& n) {
  Builder& b = n.builder();
  if (n.has("value")) return b.constant(n.tensor_attr("value"));
  if (n.has("sparse_value")) return b.constant(n.tensor_attr("sparse_value"));
  if (n.has("value_int")) return b.integer(n.int_attr("value_int"));
  if (n.has("value_ints")) return b.ints(n.ints_attr("value_ints"));
  if (n.has("value_float")) return b.scalar(DType::kFloat32, n.float_attr("value_float"));
  if (n.has("value_floats")) return b.constant(list_of(n.floats_attr("value_floats")));
  if (n.has("value_string")) return b.constant(Tensor::of_strings({}, {n.string_attr("value_string")}));
  if (!n.has("value_strings")) fail(ErrorCode::kInvalidModel, "it has no value");
  const std::vector<std::string> strings = n.strings_attr("value_strings");
  return b.constant(Tensor::of_strings({std::ssize(strings)}, strings));
}

}  // namespace

Family constant_family() {
  return {kOnnxDomain,
          {
              {"Constant", import_constant},
              Importer("Identity", [](Import& n) { return n.input(0); }).for_any_rank(),
          }};
}

}  // namespace sardonyx::onnx
