#include "onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>

#include "base/check.h"
#include "base/integer.h"
#include "base/scalar.h"
#include "onnx/wire.h"

namespace sardonyx::onnx {
namespace {

constexpr size_t kMostReadAtOnce = 1024;

/// A TensorProto's fields. Its elements are in one of the last five.
struct Fields {
  std::string name;
  int64_t dtype = 0;
  Shape shape;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
  std::optional<std::string_view> raw;
  /// The pieces of float_data or double_data. Each has the layout of raw data.
  std::vector<std::string_view> floats;
  std::vector<int64_t> ints;
  std::vector<std::string> strings;
};

Fields read_fields(std::string_view message) {
  Fields fields;
  for (Message m(message); m.next();) {
    switch (m.tag_and_type()) {
      case int_field(1):
      case bytes_field(1): m.each_int([&](int64_t size) { fields.shape.push_back(size); }); break;
      case int_field(2): fields.dtype = m.get_int64(); break;
      case bytes_field(3): fail(ErrorCode::kNotImplemented, "tensors stored in segments are not supported");
      case bytes_field(4):
      case bytes_field(10): fields.floats.push_back(m.get_span()); break;
      case float_field(4):
      case double_field(10): {
        const char* start = m.data().data();
        m.skip();
        fields.floats.emplace_back(start, m.data().data());
        break;
      }
      case int_field(5):
      case int_field(7):
      case int_field(11):
      case bytes_field(5):
      case bytes_field(7):
      case bytes_field(11): m.each_int([&](int64_t value) { fields.ints.push_back(value); }); break;
      case bytes_field(6): fields.strings.push_back(m.get_string()); break;
      case bytes_field(8): fields.name = m.get_string(); break;
      case bytes_field(9): fields.raw = m.get_span(); break;
      case bytes_field(13): {
        const std::string_view entry = m.get_span();
        fields.external[find_bytes(entry, 1)] = find_bytes(entry, 2);
        break;
      }
      case int_field(14): fields.is_external = m.get_int64() == 1; break;
      default: m.skip();
    }
  }
  return fields;
}

/// The bytes that `count` elements take in a file, where those narrower than a byte are packed.
size_t stored_size(DType dtype, int64_t count) {
  return static_cast<size_t>(checked_add(checked_mul(count, bit_width(dtype)), 7) / 8);
}

/// Reads elements of `bits` each, packed from the lowest bit up, into a byte each.
Constant::Source unpacking(Constant::Source packed, size_t bits) {
  return [packed = std::move(packed), bits](size_t first, size_t count, void* destination) {
    const size_t first_bit = first * bits % 8;
    const size_t bytes = ceil_div(first_bit + count * bits, 8);
    std::vector<uint8_t> stream(bytes + 1);
    packed(first * bits / 8, bytes, stream.data());
    auto* elements = static_cast<uint8_t*>(destination);
    for (size_t i = 0, bit = first_bit; i < count; ++i, bit += bits) {
      const unsigned window = stream[bit / 8] | (stream[bit / 8 + 1] << 8U);
      elements[i] = static_cast<uint8_t>((window >> (bit % 8)) & ((1U << bits) - 1));
    }
  };
}

/// A bool in memory must be 0 or 1, whatever the file holds.
Constant::Source normalizing(Constant::Source stored) {
  return [stored = std::move(stored)](size_t first, size_t count, void* destination) {
    stored(first, count, destination);
    for (uint8_t& element : std::span(static_cast<uint8_t*>(destination), count))
      element = element != 0 ? 1 : 0;
  };
}

Tensor load(DType dtype, const Shape& shape, const Constant::Source& source) {
  Tensor tensor(dtype, shape);
  if (tensor.size() > 0) source(0, tensor.byte_size(), tensor.data());
  return tensor;
}

/// Gives the elements in their layout in memory.
Constant::Source decoding(DType dtype, const Shape& shape, Payload stored) {
  const size_t expected = stored_size(dtype, element_count(shape));
  require(stored.size == expected, "it has {} bytes of data, but {}{} needs {}", stored.size, dtype, shape,
          expected);
  if (dtype == DType::kBool) return normalizing(std::move(stored.read));
  if (bit_width(dtype) < 8) return unpacking(std::move(stored.read), static_cast<size_t>(bit_width(dtype)));
  return std::move(stored.read);
}

std::shared_ptr<const Constant> from_memory(DType dtype, const Shape& shape, std::string_view bytes) {
  const auto copy = [bytes](size_t offset, size_t count, void* to) {
    std::memcpy(to, &bytes[offset], count);
  };
  return std::make_shared<const Constant>(load(dtype, shape, decoding(dtype, shape, {bytes.size(), copy})));
}

std::shared_ptr<const Constant> from_storage(DType dtype, const Shape& shape, std::string_view part,
                                             const Storage& storage) {
  if (part.size() <= kMostReadAtOnce) return from_memory(dtype, shape, part);
  return std::make_shared<const Constant>(dtype, shape, decoding(dtype, shape, storage.payload(part)));
}

std::shared_ptr<const Constant> from_external(DType dtype, Fields& fields, Storage& storage) {
  const auto number = [&](std::string_view key, size_t value) {
    const std::string_view digits = fields.external[key];
    if (digits.empty()) return value;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    require(error == std::errc() && end == digits.data() + digits.size(),
            "the {} of its external data is '{}', which is no size", key, digits);
    return value;
  };
  const Payload stored = storage.external(std::string(fields.external["location"]), number("offset", 0),
                                          number("length", stored_size(dtype, element_count(fields.shape))));
  Constant::Source source = decoding(dtype, fields.shape, stored);
  if (stored.size <= kMostReadAtOnce)
    return std::make_shared<const Constant>(load(dtype, fields.shape, source));
  return std::make_shared<const Constant>(dtype, fields.shape, std::move(source));
}

/// Each integer holds the bits of one element or, for the 4- and 2-bit types, one packed byte.
std::shared_ptr<const Constant> from_ints(DType dtype, const Fields& fields) {
  const size_t width = element_size(dtype);
  require(width <= sizeof(int64_t), "elements of type {} cannot be stored as integers", dtype);
  std::string bytes(fields.ints.size() * width, '\0');
  for (size_t i = 0; i < fields.ints.size(); ++i) {
    const int64_t bits = dtype == DType::kBool ? int64_t{fields.ints[i] != 0} : fields.ints[i];
    std::memcpy(&bytes[i * width], &bits, width);
  }
  if (bit_width(dtype) != 6) return from_memory(dtype, fields.shape, bytes);
  const Tensor codes = from_memory(DType::kUInt8, fields.shape, bytes)->tensor();
  return std::make_shared<const Constant>(Tensor(dtype, fields.shape, codes.data(), codes.owner()));
}

std::shared_ptr<const Constant> make_constant(Fields& fields, Storage& storage) {
  const DType dtype = to_dtype(fields.dtype);
  require(dtype != DType::kUndefined, "it has no element type");
  if (dtype == DType::kString) {
    return std::make_shared<const Constant>(Tensor::of_strings(fields.shape, std::move(fields.strings)));
  }
  if (fields.is_external) return from_external(dtype, fields, storage);
  if (fields.raw && !fields.raw->empty()) return from_storage(dtype, fields.shape, *fields.raw, storage);
  if (fields.floats.size() == 1) return from_storage(dtype, fields.shape, fields.floats.front(), storage);
  if (!fields.ints.empty()) return from_ints(dtype, fields);
  std::string joined;
  for (const std::string_view piece : fields.floats) joined += piece;
  return from_memory(dtype, fields.shape, joined);
}

/// `indices` has either a flat position for each value, or a row of coordinates.
Tensor densify(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const int64_t count = values.size();
  const bool flat = indices.shape() == Shape{count};
  require(is_integer(indices.dtype()) && (flat || indices.shape() == Shape{count, std::ssize(shape)}),
          "indices of {}{} do not place {} values in the shape {}", indices.dtype(), indices.shape(), count,
          shape);
  Tensor dense(values.dtype(), shape);
  std::memset(dense.data(), 0, dense.byte_size());
  const Shape bounds = flat ? Shape{dense.size()} : shape;
  const size_t width = element_size(values.dtype());
  for (int64_t i = 0, next = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      const int64_t index = load_int(indices, next++);
      require(index >= 0 && index < bound, "the index {} is outside the shape {}", index, shape);
      position = position * bound + index;
    }
    std::memcpy(static_cast<char*>(dense.data()) + position * width,
                static_cast<const char*>(values.data()) + i * width, width);
  }
  return values.dtype() == DType::kString ? dense.clone() : dense;
}

[[noreturn]] void blame(const std::string& tensor, const Error& error) {
  fail(error.code() == ErrorCode::kInvalidArgument ? ErrorCode::kInvalidModel : error.code(),
       "tensor '{}': {}", tensor, error.what());
}

}  // namespace

DType to_dtype(int64_t number) {
  if (number < 0 || number >= kDTypeCount) {
    fail(ErrorCode::kNotImplemented, "the element type {} is unknown", number);
  }
  return static_cast<DType>(number);
}

Initializer read_tensor(std::string_view message, Storage& storage) {
  Fields fields = read_fields(message);
  try {
    return {fields.name, make_constant(fields, storage)};
  } catch (const Error& error) {
    blame(fields.name, error);
  }
}

Initializer read_sparse_tensor(std::string_view message, Storage& storage) {
  Shape shape;
  for (Message m(message); m.next();) {
    if (m.tag_and_type() == int_field(3) || m.tag_and_type() == bytes_field(3)) {
      m.each_int([&](int64_t size) { shape.push_back(size); });
    } else {
      m.skip();
    }
  }
  const Initializer values = read_tensor(find_bytes(message, 1), storage);
  const Tensor indices = values.value->size() == 0
                             ? Tensor(DType::kInt64, {0})
                             : read_tensor(find_bytes(message, 2), storage).value->tensor();
  try {
    return {values.name, std::make_shared<const Constant>(densify(values.value->tensor(), indices, shape))};
  } catch (const Error& error) {
    blame(values.name, error);
  }
}

std::shared_ptr<const Constant> read_bytes(std::string_view part, const Storage& storage) {
  return from_storage(DType::kUInt8, {std::ssize(part)}, part, storage);
}

}  // namespace sardonyx::onnx
