#include "device.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "sardonyx/device.h"
#include "sardonyx/error.h"

namespace sardonyx::python {
namespace {

using Code = nb::dlpack::dtype_code;
using GpuArray = nb::ndarray<nb::device::cuda, nb::c_contig>;

constexpr auto kExchanged = std::to_array<std::pair<DType, Code>>({{DType::kFloat16, Code::Float},
                                                                   {DType::kFloat32, Code::Float},
                                                                   {DType::kFloat64, Code::Float},
                                                                   {DType::kBFloat16, Code::Bfloat},
                                                                   {DType::kInt8, Code::Int},
                                                                   {DType::kInt16, Code::Int},
                                                                   {DType::kInt32, Code::Int},
                                                                   {DType::kInt64, Code::Int},
                                                                   {DType::kUInt8, Code::UInt},
                                                                   {DType::kUInt16, Code::UInt},
                                                                   {DType::kUInt32, Code::UInt},
                                                                   {DType::kUInt64, Code::UInt},
                                                                   {DType::kBool, Code::Bool},
                                                                   {DType::kComplex64, Code::Complex},
                                                                   {DType::kComplex128, Code::Complex}});

nb::dlpack::dtype dlpack_dtype(const std::pair<DType, Code>& entry) {
  return {static_cast<uint8_t>(entry.second), static_cast<uint8_t>(8 * element_size(entry.first)), 1};
}

void expect(bool condition, const char* message) {
  if (!condition) throw Error(ErrorCode::kInvalidArgument, message);
}

Tensor from_dlpack(nb::handle object) {
  const auto array = std::make_shared<GpuArray>();
  expect(nb::try_cast(object, *array, false), "expected a contiguous, writable array on a GPU");
  const auto* entry = std::ranges::find(kExchanged, array->dtype(), dlpack_dtype);
  expect(entry != kExchanged.end(), "arrays of this element type cannot be taken through DLPack");
  return {entry->first, Shape(std::span(array->shape_ptr(), array->ndim())), array->data(), array,
          to_device_of(array->device_id())};
}

nb::ndarray<nb::array_api> to_dlpack(nb::handle self) {
  const auto& tensor = nb::cast<const Tensor&>(self);
  const auto* entry = std::ranges::find(kExchanged, tensor.dtype(), &std::pair<DType, Code>::first);
  expect(entry != kExchanged.end(), "tensors of this element type cannot be given through DLPack");
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return {tensor.data(),           shape.size(),         shape.data(), self, nullptr, dlpack_dtype(*entry),
          nb::device::cuda::value, tensor.device().index};
}

Tensor at_address(uintptr_t address, const std::vector<int64_t>& shape, int type, int gpu) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  Tensor tensor(to_dtype(type), Shape(shape), reinterpret_cast<void*>(address), nullptr, to_device_of(gpu));
  expect(tensor.dtype() != DType::kString, "strings cannot lie on a GPU");
  expect(address != 0 || tensor.size() == 0, "cannot bind a null pointer");
  return tensor;
}

nb::object to_host(const Tensor& self) {
  const Tensor copy = [&] {
    const nb::gil_scoped_release unlocked;
    return to_device(self, Device());
  }();
  return to_array(copy);
}

void copy_from(const Tensor& self, nb::handle source) {
  const bool on_gpu = nb::isinstance<Tensor>(source);
  const nb::object array = on_gpu ? nb::object() : as_dense_array(source, self.dtype());
  const Tensor from = on_gpu ? nb::cast<Tensor>(source) : view_array(array);
  const nb::gil_scoped_release unlocked;
  copy_elements(from, self);
}

}  // namespace

DType to_dtype(int number) {
  if (number <= 0 || number >= kDTypeCount) {
    throw Error(ErrorCode::kInvalidArgument, "ONNX has no element type " + std::to_string(number));
  }
  return static_cast<DType>(number);
}

Device to_device_of(int gpu) {
  expect(gpu <= INT16_MAX, "device_id is out of range");
  return gpu < 0 ? Device() : Device{Device::Kind::kCuda, static_cast<int16_t>(gpu)};
}

void bind_device_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "DeviceTensor")
      .def_static("empty",
                  [](const std::vector<int64_t>& shape, int type, int gpu) {
                    return allocate_on(to_device_of(gpu), to_dtype(type), Shape(shape));
                  })
      .def_static("at", &at_address)
      .def_static("from_dlpack", &from_dlpack)
      .def("to_dlpack", &to_dlpack)
      .def("to_host", &to_host)
      .def("copy_from", &copy_from)
      .def_prop_ro(
          "shape",
          [](const Tensor& self) { return std::vector<int64_t>(self.shape().begin(), self.shape().end()); })
      .def_prop_ro("dtype", [](const Tensor& self) { return to_numpy_dtype(self.dtype()); })
      .def_prop_ro("nbytes", &Tensor::byte_size)
      .def_prop_ro("address", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.data()); })
      .def_prop_ro("gpu", [](const Tensor& self) { return self.device().index; });
}

}  // namespace sardonyx::python
