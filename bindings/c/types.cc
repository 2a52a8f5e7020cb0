#include "types.h"

#include <algorithm>

#include "abi.h"

namespace sardonyx::c {
namespace {

TypeInfo container(Kind kind, TypeInfo inner, DType key_dtype = DType::kUndefined) {
  return {kind, {}, key_dtype, std::make_shared<const TypeInfo>(std::move(inner))};
}

TypeInfo tensor_of(DType dtype) { return {Kind::kTensor, {dtype}}; }

void set_sizes(TensorInfo& info, const int64_t* sizes, size_t count) {
  const std::span<const int64_t> given = array_of(sizes, count);
  info = {info.dtype, true, {given.begin(), given.end()}, std::vector<std::string>(count)};
}

TypeInfo describe(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kTensor: {
      TypeInfo info = tensor_of(value.tensor().dtype());
      set_sizes(info.tensor, value.tensor().shape().data(), value.tensor().shape().size());
      return info;
    }
    case Value::Kind::kMap:
      return container(Kind::kMap, tensor_of(value.map_values().dtype()), value.map_keys().dtype());
    case Value::Kind::kSequence: {
      if (value.items().empty()) return container(Kind::kSequence, tensor_of(DType::kUndefined));
      // The items may differ in shape.
      const Value& first = value.items().front();
      return container(Kind::kSequence,
                       first.is_tensor() ? tensor_of(first.tensor().dtype()) : describe(first));
    }
    default: return {};
  }
}

void type_of_value(const Value& value, TypeInfo*& info) { info = new TypeInfo(describe(value)); }
void type_of_tensor(const Value& value, TensorInfo*& info) {
  info = new TensorInfo(describe(value.tensor()).tensor);
}
void get_kind(const TypeInfo& info, Kind& kind) { kind = info.kind; }

void get_denotation(const TypeInfo& /*info*/, const char*& denotation, size_t& size) {
  denotation = "";
  size = 0;
}

void as_tensor(const TypeInfo& info, const TensorInfo*& tensor) {
  tensor = info.kind == Kind::kTensor ? &info.tensor : nullptr;
}

template <Kind kKind>
void as_container(const TypeInfo& info, const TypeInfo*& same) {
  same = info.kind == kKind ? &info : nullptr;
}

void get_inner(const TypeInfo& info, TypeInfo*& inner) { inner = new TypeInfo(non_null(info.inner.get())); }
void get_key_dtype(const TypeInfo& info, int& number) { number = to_c(info.key_dtype); }

void set_dtype(TensorInfo& info, int number) { info.dtype = dtype_from_c(number); }
void get_dtype(const TensorInfo& info, int& number) { number = to_c(info.dtype); }
void get_rank(const TensorInfo& info, size_t& rank) { rank = info.sizes.size(); }
bool has_shape(const TensorInfo* info) noexcept { return info != nullptr && info->has_shape; }

void get_sizes(const TensorInfo& info, int64_t* sizes, size_t room) {
  std::copy_n(info.sizes.begin(), std::min(room, info.sizes.size()), array_of(sizes, room).begin());
}

void get_names(const TensorInfo& info, const char** names, size_t room) {
  for (size_t i = 0; i < std::min(room, info.names.size()); ++i)
    array_of(names, room)[i] = info.names[i].c_str();
}

void set_names(TensorInfo& info, const char* const* names, size_t count) {
  info.has_shape = true;
  info.sizes.resize(std::max(count, info.sizes.size()), -1);
  info.names.resize(info.sizes.size());
  for (size_t i = 0; i < count; ++i) info.names[i] = &non_null(array_of(names, count)[i]);
}

/// Gives -1 if a size is not fixed.
void get_element_count(const TensorInfo& info, size_t& count) {
  const bool is_fixed = std::ranges::all_of(info.sizes, [](int64_t size) { return size >= 0; });
  count = static_cast<size_t>(is_fixed ? element_count(info.sizes) : -1);
}

}  // namespace

int to_c(DType dtype) {
  switch (dtype) {
    case DType::kUInt2: return 24;
    case DType::kInt2: return 25;
    case DType::kFloat8E8M0: return 26;
    default: return static_cast<int>(dtype);
  }
}

DType dtype_from_c(int number) {
  for (int index = 1; index < kDTypeCount; ++index) {
    if (to_c(DType(index)) == number) return DType(index);
  }
  fail(ErrorCode::kInvalidArgument, "no element type has the number {}", number);
}

Kind kind_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kTensor: return Kind::kTensor;
    case Value::Kind::kSequence: return Kind::kSequence;
    case Value::Kind::kMap: return Kind::kMap;
    default: return Kind::kUnknown;
  }
}

TypeInfo describe(const ValueInfo& declared) {
  if (declared.kind == Value::Kind::kNone) return {};
  TypeInfo info = tensor_of(declared.dtype);
  info.tensor.has_shape = declared.shape.has_value();
  for (const DeclaredDim& dim : declared.shape.value_or(std::vector<DeclaredDim>())) {
    info.tensor.sizes.push_back(dim.size.value_or(-1));
    info.tensor.names.push_back(dim.name);
  }
  if (declared.key_dtype != DType::kUndefined) info = container(Kind::kMap, info, declared.key_dtype);
  if (declared.kind == Value::Kind::kSequence) info = container(Kind::kSequence, info);
  return declared.optional ? container(Kind::kOptional, info) : info;
}

Entries type_entries() {
  return {
      {"GetTypeInfo", checked<type_of_value>()},
      {"GetTensorTypeAndShape", checked<type_of_tensor>()},
      {"ReleaseTypeInfo", releaser<TypeInfo>()},
      {"GetOnnxTypeFromTypeInfo", checked<get_kind>()},
      {"GetDenotationFromTypeInfo", checked<get_denotation>()},
      {"CastTypeInfoToTensorInfo", checked<as_tensor>()},
      {"CastTypeInfoToSequenceTypeInfo", checked<as_container<Kind::kSequence>>()},
      {"CastTypeInfoToMapTypeInfo", checked<as_container<Kind::kMap>>()},
      {"CastTypeInfoToOptionalTypeInfo", checked<as_container<Kind::kOptional>>()},
      {"GetSequenceElementType", checked<get_inner>()},
      {"GetMapValueType", checked<get_inner>()},
      {"GetOptionalContainedTypeInfo", checked<get_inner>()},
      {"GetMapKeyType", checked<get_key_dtype>()},

      {"CreateTensorTypeAndShapeInfo", creator<TensorInfo>()},
      {"ReleaseTensorTypeAndShapeInfo", releaser<TensorInfo>()},
      {"SetTensorElementType", checked<set_dtype>()},
      {"GetTensorElementType", checked<get_dtype>()},
      {"SetDimensions", checked<set_sizes>()},
      {"GetDimensions", checked<get_sizes>()},
      {"GetDimensionsCount", checked<get_rank>()},
      {"SetSymbolicDimensions", checked<set_names>()},
      {"GetSymbolicDimensions", checked<get_names>()},
      {"GetTensorShapeElementCount", checked<get_element_count>()},
      {"TensorTypeAndShape_HasShape", plain(has_shape)},
  };
}

}  // namespace sardonyx::c
