#pragma once

// Tensors to and from NumPy arrays. This is the only file that uses NumPy's C API, which makes an array in a
// fraction of the time that the buffer protocol or DLPack takes, and knows ml_dtypes' types.

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "sardonyx/tensor.h"

namespace sardonyx::python {

namespace nb = nanobind;

/// Call once, before anything else here.
void import_numpy();

bool is_array(nb::handle object);
/// `object` as a dense, aligned array in this machine's byte order; itself, if it is one already.
/// Lists and Python numbers have no dtype of their own, and take `declared`.
nb::object as_dense_array(nb::handle object, DType declared);
/// Borrows the elements of an array from `as_dense_array`, which the caller keeps alive. Strings are copied.
Tensor view_array(nb::handle array);
/// A writable array that shares the elements of a host tensor, and keeps them alive.
nb::object to_array(const Tensor& tensor);
/// The `numpy.dtype` of an element type.
nb::object to_numpy_dtype(DType dtype);

/// Bytes that are not UTF-8 become lone surrogates, and `from_text` gives them back.
nb::object to_text(std::string_view text);
std::string from_text(nb::handle text);

/// Takes over the result of a C API call, which is null if it raised.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

}  // namespace sardonyx::python
