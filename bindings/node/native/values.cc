#include "values.h"

#include <algorithm>
#include <vector>

#include "base/check.h"

namespace sardonyx::node {

Tensor read_tensor(Napi::Value parts, const std::string& name) {
  const auto array = parts.As<Napi::Array>();
  const auto dtype = static_cast<DType>(array.Get(0U).As<Napi::Number>().Int32Value());
  Shape shape;
  for_each(array.Get(1U), [&](Napi::Value size) { shape.push_back(size.As<Napi::Number>().Int64Value()); });
  const Napi::Value elements = array.Get(2U);
  if (dtype == DType::kString) {
    std::vector<std::string> strings;
    for_each(elements, [&](Napi::Value text) { strings.push_back(read_string(text)); });
    return Tensor::of_strings(std::move(shape), std::move(strings));
  }
  napi_typedarray_type type{};
  size_t count = 0;
  void* data = nullptr;
  require(napi_get_typedarray_info(parts.Env(), elements, &type, &count, &data, nullptr, nullptr) == napi_ok,
          "the data of input '{}' is not a typed array", name);
  Tensor tensor(dtype, std::move(shape), data);
  const size_t width = elements.As<Napi::TypedArray>().ElementSize();
  require(count == static_cast<size_t>(tensor.size()) && width == element_size(dtype),
          "input '{}' is {}{}, but its data has {} elements of {} bytes", name, dtype, tensor.shape(), count,
          width);
  return tensor;
}

Napi::Value write_tensor(Napi::Env env, const Value& value, const std::string& name) {
  require(value.is_tensor(), "output '{}' is {}, which a Tensor cannot hold; name the outputs that you need",
          name, value.kind());
  const Tensor& tensor = value.tensor();
  Napi::Array parts = Napi::Array::New(env, 3);
  parts.Set(0U, static_cast<int>(tensor.dtype()));
  parts.Set(1U, make_array(env, tensor.shape(), [](int64_t size) { return static_cast<double>(size); }));
  if (tensor.dtype() == DType::kString) {
    parts.Set(2U, make_array(env, tensor.elements<const StringRef>(),
                             [](StringRef text) { return std::string(view(text)); }));
  } else {
    Napi::ArrayBuffer buffer = Napi::ArrayBuffer::New(env, tensor.byte_size());
    std::copy_n(static_cast<const char*>(tensor.data()), tensor.byte_size(),
                static_cast<char*>(buffer.Data()));
    parts.Set(2U, buffer);
  }
  return parts;
}

Napi::Value write_declaration(Napi::Env env, const ValueInfo& declared) {
  Napi::Object result = Napi::Object::New(env);
  result.Set("name", declared.name);
  result.Set("isTensor", declared.kind == Value::Kind::kTensor);
  result.Set("type", static_cast<int>(declared.dtype));
  result.Set("shape", make_array(env, declared.shape.value_or(std::vector<DeclaredDim>()),
                                 [&](const DeclaredDim& dim) {
                                   return dim.size ? Napi::Value::From(env, static_cast<double>(*dim.size))
                                                   : Napi::Value::From(env, dim.name);
                                 }));
  return result;
}

}  // namespace sardonyx::node
