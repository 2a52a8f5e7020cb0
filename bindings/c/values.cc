#include "values.h"

#include <algorithm>

#include "abi.h"
#include "allocator.h"
#include "types.h"

namespace sardonyx::c {
namespace {

void expect_whole_bytes(DType dtype) {
  if (bit_width(dtype) < 8) fail(ErrorCode::kNotImplemented, "tensors of {} cannot cross the C API", dtype);
}

std::string& string_at(const Value& value, size_t index) {
  const auto strings = value.tensor().elements<const StringRef>();
  require(index < strings.size(), "the tensor has {} strings, so none at {}", strings.size(), index);
  return const_cast<std::string&>(*strings[index]);
}

void create_tensor(Allocator& /*allocator*/, const int64_t* sizes, size_t rank, int type, Value*& value) {
  const DType dtype = dtype_from_c(type);
  expect_whole_bytes(dtype);
  value = new Value(for_client(Tensor(dtype, Shape(array_of(sizes, rank)))));
}

Tensor borrow(void* data, size_t bytes, const int64_t* sizes, size_t rank, int type) {
  const Tensor tensor(dtype_from_c(type), Shape(array_of(sizes, rank)), data);
  const DType dtype = tensor.dtype();
  expect_whole_bytes(dtype);
  require(dtype != DType::kString, "a string tensor cannot use the caller's memory");
  require(bytes >= tensor.byte_size() && (data != nullptr || tensor.size() == 0),
          "{}{} needs {} bytes, but the buffer has {}", dtype, tensor.shape(), tensor.byte_size(),
          data != nullptr ? bytes : 0);
  const bool is_complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  const size_t alignment = element_size(dtype) / (is_complex ? 2 : 1);
  require(tensor.size() == 0 || reinterpret_cast<uintptr_t>(data) % alignment == 0,
          "the buffer is not aligned for elements of {}", dtype);
  return tensor;
}

void wrap_tensor(const MemoryInfo& memory, void* data, size_t bytes, const int64_t* sizes, size_t rank,
                 int type, Value*& value) {
  memory.expect_host();
  value = new Value(borrow(data, bytes, sizes, rank, type));
}

void adopt_tensor(Allocator& allocator, void* data, size_t bytes, const int64_t* sizes, size_t rank, int type,
                  Value*& value) {
  const Tensor tensor = borrow(data, bytes, sizes, rank, type);
  std::shared_ptr<void> owner(data, [&allocator](void* block) { allocator.free(&allocator, block); });
  value = new Value(Tensor(tensor.dtype(), tensor.shape(), data, std::move(owner)));
}

void get_kind(const Value& value, Kind& kind) { kind = kind_of(value); }
void is_tensor(const Value& value, int& answer) { answer = value.is_tensor() ? 1 : 0; }
void is_sparse(const Value& /*value*/, int& answer) { answer = 0; }
void has_value(const Value& value, int& answer) { answer = value.is_none() ? 0 : 1; }
void get_memory_info(const Value& /*value*/, const MemoryInfo*& info) { info = &host_memory(); }

const Tensor& numbers(const Value& value) {
  require(value.tensor().dtype() != DType::kString, "a string tensor has no plain data");
  return value.tensor();
}

void get_data(const Value& value, void*& data) { data = numbers(value).data(); }
void get_byte_size(const Value& value, size_t& bytes) { bytes = numbers(value).byte_size(); }

void get_type_and_shape(const Value& value, int& type, const int64_t*& sizes, size_t& rank) {
  const Tensor& tensor = value.tensor();
  type = to_c(tensor.dtype());
  rank = tensor.shape().size();
  sizes = rank > 0 ? tensor.shape().data() : nullptr;
}

void get_element(const Value& value, const int64_t* indices, size_t count, void*& element) {
  const Tensor& tensor = numbers(value);
  const Shape position(array_of(indices, count));
  bool is_inside = count == tensor.shape().size();
  int64_t offset = 0;
  for (size_t axis = 0; is_inside && axis < count; ++axis) {
    is_inside = position[axis] >= 0 && position[axis] < tensor.shape()[axis];
    if (is_inside) offset = offset * tensor.shape()[axis] + position[axis];
  }
  require(is_inside, "{} is not a position in the shape {}", position, tensor.shape());
  element = static_cast<char*>(tensor.data()) + offset * element_size(tensor.dtype());
}

void fill_string(const Value& value, std::string_view text, size_t index) { string_at(value, index) = text; }

void fill_strings(const Value& value, const char* const* texts, size_t count) {
  require(count == static_cast<size_t>(value.tensor().size()), "the tensor holds {} strings, but got {}",
          value.tensor().size(), count);
  for (size_t i = 0; i < count; ++i) string_at(value, i) = &non_null(array_of(texts, count)[i]);
}

void resize_string(const Value& value, size_t index, size_t size, char*& buffer) {
  string_at(value, index).resize(size);
  buffer = string_at(value, index).data();
}

void get_string_size(const Value& value, size_t index, size_t& size) {
  size = string_at(value, index).size();
}

void get_string(const Value& value, size_t room, size_t index, char* buffer) {
  const std::string& text = string_at(value, index);
  require(room >= text.size(), "the string needs {} bytes, but the buffer has {}", text.size(), room);
  std::ranges::copy(text, array_of(buffer, text.size()).begin());
}

void get_total_string_size(const Value& value, size_t& size) {
  size = 0;
  for (const StringRef text : value.tensor().elements<const StringRef>()) size += text->size();
}

void get_strings(const Value& value, char* buffer, size_t room, size_t* offsets, size_t count) {
  require(count == static_cast<size_t>(value.tensor().size()),
          "the tensor holds {} strings, but got {} offsets", value.tensor().size(), count);
  size_t used = 0;
  for (size_t i = 0; i < count; ++i) {
    get_string(value, room - used, i, buffer + used);
    array_of(offsets, count)[i] = used;
    used += string_at(value, i).size();
  }
}

/// Clients may free or change the parts of a container after they have put them in or taken them out.
Value copy_of_part(const Value& part) { return part.is_tensor() ? Value(part.tensor().clone()) : part; }

/// A map counts as two parts, its keys and its values.
void get_part_count(const Value& value, size_t& count) {
  count = value.kind() == Value::Kind::kMap ? 2 : value.items().size();
}

void get_part(const Value& value, int index, Allocator& /*allocator*/, Value*& part) {
  size_t count = 0;
  get_part_count(value, count);
  require(index >= 0 && static_cast<size_t>(index) < count, "{} of {} parts has none at {}", value.kind(),
          count, index);
  const bool is_map = value.kind() == Value::Kind::kMap;
  part = new Value(copy_of_part(is_map ? Value(index == 0 ? value.map_keys() : value.map_values())
                                       : value.items()[index]));
}

void create_container(const Value* const* parts, size_t count, Kind kind, Value*& value) {
  std::vector<Value> copies;
  for (const Value* part : array_of(parts, count)) copies.push_back(copy_of_part(non_null(part)));
  if (kind == Kind::kSequence) {
    value = new Value(Value::sequence(std::move(copies)));
    return;
  }
  require(kind == Kind::kMap && count == 2, "a value is made as a sequence, or as a map of keys and values");
  const auto flat = [](const Value& part) { return part.tensor().reshaped({part.tensor().size()}); };
  value = new Value(Value::map(flat(copies[0]), flat(copies[1])));
}

}  // namespace

Value for_client(Value value) {
  if (value.kind() == Value::Kind::kSequence && !value.items().empty() && value.items().front().is_tensor()) {
    expect_whole_bytes(value.items().front().tensor().dtype());
  }
  if (!value.is_tensor()) return value;
  expect_whole_bytes(value.tensor().dtype());
  return value.tensor().dtype() == DType::kString ? Value(value.tensor().clone()) : value;
}

void copy_output(const Value& output, const Value& target, std::string_view name) {
  const Tensor& from = output.tensor();
  const Tensor& to = target.tensor();
  require(from.dtype() == to.dtype() && from.shape() == to.shape(),
          "output '{}' is {}{}, but the tensor given for it is {}{}", name, from.dtype(), from.shape(),
          to.dtype(), to.shape());
  if (from.dtype() == DType::kString) {
    for (int64_t i = 0; i < from.size(); ++i) string_at(target, static_cast<size_t>(i)) = from.string(i);
  } else {
    std::copy_n(static_cast<const char*>(from.data()), from.byte_size(), static_cast<char*>(to.data()));
  }
}

Entries value_entries() {
  return {
      {"CreateTensorAsOrtValue", checked<create_tensor>()},
      {"CreateTensorWithDataAsOrtValue", checked<wrap_tensor>()},
      {"CreateTensorWithDataAndDeleterAsOrtValue", checked<adopt_tensor>()},
      {"ReleaseValue", releaser<Value>()},
      {"GetValueType", checked<get_kind>()},
      {"IsTensor", checked<is_tensor>()},
      {"IsSparseTensor", checked<is_sparse>()},
      {"HasValue", checked<has_value>()},
      {"GetTensorMemoryInfo", checked<get_memory_info>()},
      {"GetTensorData", checked<get_data>()},
      {"GetTensorMutableData", checked<get_data>()},
      {"GetTensorSizeInBytes", checked<get_byte_size>()},
      {"GetTensorElementTypeAndShapeDataReference", checked<get_type_and_shape>()},
      {"TensorAt", checked<get_element>()},
      {"FillStringTensor", checked<fill_strings>()},
      {"FillStringTensorElement", checked<fill_string>()},
      {"GetResizedStringTensorElementBuffer", checked<resize_string>()},
      {"GetStringTensorElementLength", checked<get_string_size>()},
      {"GetStringTensorElement", checked<get_string>()},
      {"GetStringTensorDataLength", checked<get_total_string_size>()},
      {"GetStringTensorContent", checked<get_strings>()},
      {"GetValueCount", checked<get_part_count>()},
      {"GetValue", checked<get_part>()},
      {"CreateValue", checked<create_container>()},
  };
}

}  // namespace sardonyx::c
