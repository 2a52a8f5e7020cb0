#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <vector>

#include "sardonyx/error.h"

namespace sardonyx::python {
namespace {

static_assert(sizeof(npy_intp) == sizeof(int64_t));

/// NumPy's name for each DType. Those from bfloat16 on are ml_dtypes'.
constexpr std::array<const char*, kDTypeCount> kNames = {"void",
                                                         "float32",
                                                         "uint8",
                                                         "int8",
                                                         "uint16",
                                                         "int16",
                                                         "int32",
                                                         "int64",
                                                         "object",
                                                         "bool",
                                                         "float16",
                                                         "float64",
                                                         "uint32",
                                                         "uint64",
                                                         "complex64",
                                                         "complex128",
                                                         "bfloat16",
                                                         "float8_e4m3fn",
                                                         "float8_e4m3fnuz",
                                                         "float8_e5m2",
                                                         "float8_e5m2fnuz",
                                                         "uint4",
                                                         "int4",
                                                         "float4_e2m1fn",
                                                         "float8_e8m0fnu",
                                                         "uint2",
                                                         "int2",
                                                         "float6_e2m3fn",
                                                         "float6_e3m2fn"};

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

/// A borrowed reference. ml_dtypes is imported only once a model needs it.
PyArray_Descr* descriptor(DType dtype) {
  static std::array<PyObject*, kDTypeCount> known{};
  const auto index = static_cast<size_t>(dtype);
  if (known.at(index) == nullptr) {
    const nb::object type = dtype >= DType::kBFloat16 ? nb::module_::import_("ml_dtypes").attr(kNames[index])
                                                      : nb::object(nb::str(kNames[index]));
    known[index] = nb::module_::import_("numpy").attr("dtype")(type).release().ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(known[index]);
}

/// NumPy's constructors take over the reference to the descriptor that they are given.
PyArray_Descr* new_descriptor(DType dtype) {
  PyArray_Descr* result = descriptor(dtype);
  Py_INCREF(reinterpret_cast<PyObject*>(result));
  return result;
}

DType dtype_of_array(PyArrayObject* array) {
  PyArray_Descr* actual = PyArray_DESCR(array);
  if (std::string_view("OSUT").find(actual->kind) != std::string_view::npos) return DType::kString;
  // Identity is the quick test. Equivalence also matches, for one, `long long` with `long`.
  for (int index = 1; index < static_cast<int>(DType::kBFloat16); ++index) {
    if (descriptor(DType(index)) == actual) return DType(index);
  }
  for (int index = 1; index < kDTypeCount; ++index) {
    PyArray_Descr* candidate = descriptor(DType(index));
    const bool is_built_in = DType(index) < DType::kBFloat16;
    if (is_built_in ? PyArray_EquivTypes(candidate, actual) != 0 : candidate->typeobj == actual->typeobj) {
      return DType(index);
    }
  }
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(actual)));
  throw Error(ErrorCode::kInvalidArgument,
              std::string("ONNX has no element type for NumPy's ") + name.c_str());
}

Tensor copy_strings(PyArrayObject* array, Shape shape) {
  std::vector<std::string> strings(static_cast<size_t>(element_count(shape)));
  const char* element = PyArray_BYTES(array);
  for (std::string& text : strings) {
    text = from_text(checked(PyArray_GETITEM(array, element)));
    element += PyArray_ITEMSIZE(array);
  }
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

/// Allocates the elements if `data` is null.
nb::object new_array(const Tensor& like, void* data) {
  return checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(like.dtype()), like.rank(),
                                      like.shape().data(), nullptr, data,
                                      data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object to_string_array(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr);
  auto** slots = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const StringRef text : tensor.elements<const StringRef>())
    *slots++ = to_text(view(text)).release().ptr();
  return array;
}

bool has_no_dtype(nb::handle object) {
  PyObject* raw = object.ptr();
  return PyList_Check(raw) || PyTuple_Check(raw) || PyLong_Check(raw) || PyFloat_CheckExact(raw);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }

nb::object as_dense_array(nb::handle object, DType declared) {
  if (is_array(object) && PyArray_ISCARRAY_RO(as_array(object))) return nb::borrow(object);
  PyArray_Descr* wanted =
      has_no_dtype(object) && declared != DType::kUndefined ? new_descriptor(declared) : nullptr;
  constexpr int kDense = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED;
  return checked(PyArray_CheckFromAny(object.ptr(), wanted, 0, 0, kDense, nullptr));
}

Tensor view_array(nb::handle object) {
  PyArrayObject* array = as_array(object);
  Shape shape(std::span<const int64_t>(PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array))));
  const DType dtype = dtype_of_array(array);
  if (dtype == DType::kString) return copy_strings(array, std::move(shape));
  return {dtype, std::move(shape), PyArray_DATA(array)};
}

nb::object to_array(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return to_string_array(tensor);
  if (tensor.size() == 0) return new_array(tensor, nullptr);
  using Owner = std::shared_ptr<void>;
  nb::object array = new_array(tensor, tensor.data());
  nb::capsule owner(new Owner(tensor.owner()), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) nb::raise_python_error();
  return array;
}

nb::object to_numpy_dtype(DType dtype) { return nb::borrow(reinterpret_cast<PyObject*>(descriptor(dtype))); }

nb::object to_text(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

std::string from_text(nb::handle text) {
  if (PyUnicode_Check(text.ptr())) {
    if (PyUnicode_IS_COMPACT_ASCII(text.ptr())) {
      return {static_cast<const char*>(PyUnicode_DATA(text.ptr())),
              static_cast<size_t>(PyUnicode_GET_LENGTH(text.ptr()))};
    }
    return from_text(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  }
  if (!PyBytes_Check(text.ptr())) {
    throw Error(
        ErrorCode::kInvalidArgument,
        std::string("expected numbers or strings, got an object of type ") + nb::inst_name(text).c_str());
  }
  const auto bytes = nb::borrow<nb::bytes>(text);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace sardonyx::python
