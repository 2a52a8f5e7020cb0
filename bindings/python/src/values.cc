#include "values.h"

#include "sardonyx/error.h"

namespace sardonyx::python {
namespace {

nb::object to_list(const Tensor& tensor) { return to_array(tensor).attr("tolist")(); }

/// A classifier gives one map per row, all with the same keys, so the last keys are remembered.
class MapWriter {
 public:
  nb::object write(const Value& map) {
    if (const Tensor& keys = map.map_keys(); !keys_ || keys.data() != source_ || keys.size() != count_) {
      keys_ = to_list(keys);
      source_ = keys.data();
      count_ = keys.size();
    }
    const Tensor& values = map.map_values();
    const bool is_float = values.dtype() == DType::kFloat32;
    const nb::object others = is_float ? nb::object() : to_list(values);
    nb::dict result;
    for (int64_t i = 0; i < count_; ++i) {
      const nb::object value = is_float ? nb::float_(values.elements<const float>()[i])
                                        : nb::borrow(PyList_GetItem(others.ptr(), i));
      result[nb::handle(PyList_GetItem(keys_.ptr(), i))] = value;
    }
    return result;
  }

 private:
  nb::object keys_;
  const void* source_ = nullptr;
  int64_t count_ = 0;
};

nb::object sequence_to_python(const Value& sequence) {
  MapWriter maps;
  nb::list result;
  for (const Value& item : sequence.items()) {
    result.append(item.kind() == Value::Kind::kMap ? maps.write(item) : to_python(item));
  }
  return result;
}

bool is_list(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }

}  // namespace

Value InputReader::read(nb::handle object, const ValueInfo& declared) {
  if (object.is_none()) return {};
  if (PyDict_Check(object.ptr())) return read_map(object, declared);
  if (is_list(object)) {
    if (declared.kind == Value::Kind::kSequence) return read_sequence(object, declared);
    // ONNX Runtime takes a lone map inside a list too.
    if (declared.kind == Value::Kind::kMap && nb::len(object) == 1) return read(object[0], declared);
  } else if (!is_array(object)) {
    if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
    if (nb::hasattr(object, "_content")) return read(object.attr("_content"), declared);  // An OrtValue.
  }
  return read_tensor(object, declared.dtype);
}

Tensor InputReader::read_tensor(nb::handle object, DType declared) {
  return view_array(arrays_.emplace_back(as_dense_array(object, declared)));
}

Value InputReader::read_map(nb::handle map, const ValueInfo& declared) {
  if (declared.key_dtype == DType::kUndefined) {
    throw Error(ErrorCode::kInvalidArgument, "expected " + declared.type + ", got a dict");
  }
  return Value::map(read_tensor(checked(PyDict_Keys(map.ptr())), declared.key_dtype),
                    read_tensor(checked(PyDict_Values(map.ptr())), declared.dtype));
}

Value InputReader::read_sequence(nb::handle items, const ValueInfo& declared) {
  std::vector<Value> values;
  for (const nb::handle item : items) {
    values.push_back(PyDict_Check(item.ptr()) ? read_map(item, declared) : read_tensor(item, declared.dtype));
  }
  return Value::sequence(std::move(values));
}

nb::object to_python(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return value.tensor().device().is_host() ? to_array(value.tensor()) : nb::cast(value.tensor());
    case Value::Kind::kSequence: return sequence_to_python(value);
    case Value::Kind::kMap: return MapWriter().write(value);
    default: return nb::none();
  }
}

}  // namespace sardonyx::python
