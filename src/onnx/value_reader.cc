// The field numbers here are those of onnx-data.proto.

#include "base/check.h"
#include "onnx/reader.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace sardonyx::onnx {
namespace {

Value read_map(std::string_view message, Storage& storage, int depth);

/// The items of a SequenceProto, or the content of an OptionalProto: both number their fields alike.
std::vector<Value> read_items(std::string_view message, Storage& storage, int depth) {
  require(depth < kDeepestNesting, "its values are nested more than {} deep", kDeepestNesting);
  std::vector<Value> items;
  for (Message m(message); m.next();) {
    switch (m.tag_and_type()) {
      case bytes_field(3): items.emplace_back(read_tensor(m.get_span(), storage).value->tensor()); break;
      case bytes_field(4):
        items.emplace_back(read_sparse_tensor(m.get_span(), storage).value->tensor());
        break;
      case bytes_field(5):
        items.push_back(Value::sequence(read_items(m.get_span(), storage, depth + 1)));
        break;
      case bytes_field(6): items.push_back(read_map(m.get_span(), storage, depth + 1)); break;
      case bytes_field(7): {
        const std::vector<Value> content = read_items(m.get_span(), storage, depth + 1);
        items.push_back(content.empty() ? Value() : content.front());
        break;
      }
      default: m.skip();
    }
  }
  return items;
}

/// Joins tensors of one element each.
Tensor join(const std::vector<Value>& items) {
  const DType dtype = items.empty() ? DType::kFloat32 : items.front().tensor().dtype();
  Tensor joined(dtype, {std::ssize(items)});
  const size_t width = element_size(dtype);
  for (size_t i = 0; i < items.size(); ++i) {
    const Tensor& item = items[i].tensor();
    require(item.dtype() == dtype && item.size() == 1, "each value of a map must be one {}", dtype);
    std::memcpy(static_cast<char*>(joined.data()) + i * width, item.data(), width);
  }
  return joined.clone();
}

Value read_map(std::string_view message, Storage& storage, int depth) {
  std::vector<int64_t> numbers;
  std::vector<std::string> strings;
  for (Message m(message); m.next();) {
    switch (m.tag_and_type()) {
      case int_field(3):
      case bytes_field(3): m.each_int([&](int64_t key) { numbers.push_back(key); }); break;
      case bytes_field(4): strings.push_back(m.get_string()); break;
      default: m.skip();
    }
  }
  Tensor keys = to_dtype(find_int(message, 2)) == DType::kString
                    ? Tensor::of_strings({std::ssize(strings)}, strings)
                    : Tensor::of({std::ssize(numbers)}, numbers);
  return Value::map(std::move(keys), join(read_items(find_bytes(message, 5), storage, depth)));
}

NamedValue parse_value(Storage& storage, const ValueInfo& declared) {
  const std::string_view message = storage.bytes();
  if (!declared.optional && declared.kind != Value::Kind::kSequence && declared.kind != Value::Kind::kMap) {
    const Initializer tensor = read_tensor(message, storage);
    return {tensor.name, tensor.value->tensor()};
  }
  std::string name(find_bytes(message, 1));
  if (!declared.optional && declared.kind == Value::Kind::kMap) return {name, read_map(message, storage, 0)};
  std::vector<Value> items = read_items(message, storage, 0);
  if (!declared.optional) return {name, Value::sequence(std::move(items))};
  return {name, items.empty() ? Value() : items.front()};
}

}  // namespace

NamedValue read_value(Storage& storage, const ValueInfo& declared) {
  try {
    return parse_value(storage, declared);
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidFile, "{} is no ONNX value: it is truncated or of another format",
         storage.name());
  } catch (const Error& error) {
    fail(ErrorCode::kInvalidFile, "{} is no valid ONNX value: {}", storage.name(), error.what());
  }
}

}  // namespace sardonyx::onnx
