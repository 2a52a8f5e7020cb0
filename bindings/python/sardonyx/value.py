"""`OrtValue`: a tensor, sequence, map or empty optional, outside any run."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sardonyx import _core, errors

ElementType = DTypeLike | int
"""A NumPy type, or the number of an ONNX one, such as `onnx.TensorProto.BFLOAT16`."""

HOST = -1
"""In the place of a GPU's number."""

_DLPACK_CUDA = 2


class OrtValue:
    """Make one with the `ortvalue_from_...` and `from_dlpack` methods, or get one from a run."""

    def __init__(self, content: Any) -> None:
        # Whatever `InferenceSession.run` takes and gives. The extension module reads it by name.
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Shares the memory of a contiguous array, and copies any other, or to a GPU."""
        array = np.asarray(numpy_obj, order="C")
        if (gpu := to_gpu(device_type, device_id)) == HOST:
            return cls(array)
        tensor = _core.DeviceTensor.empty(array.shape, _describe(array.dtype)[0], gpu)
        tensor.copy_from(array)
        return cls(tensor)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Takes the array's bits for elements of another type, of the same width."""
        dtype = to_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise errors.InvalidArgument(f"{data.dtype} and {dtype} differ in width")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        zeros = np.zeros(shape, to_dtype(element_type))
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of any array that has `__dlpack__`, such as a PyTorch tensor."""
        if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] == _DLPACK_CUDA:
            # Stream 1 is the default one, after whose work each run begins.
            return cls(_core.DeviceTensor.from_dlpack(data.__dlpack__(stream=1)))
        return cls(np.from_dlpack(data))

    def __dlpack__(self, **options: Any) -> Any:
        if isinstance(self._content, _core.DeviceTensor):
            options.pop("stream", None)  # A run's work is done when it returns.
            return self._content.to_dlpack().__dlpack__(**options)
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if isinstance(self._content, _core.DeviceTensor):
            return _DLPACK_CUDA, self._content.gpu
        return self.numpy().__dlpack_device__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.numpy().astype(dtype or self._tensor().dtype, copy=bool(copy))

    def numpy(self) -> NDArray[Any]:
        """The tensor's elements, not a copy of them unless they are on a GPU."""
        tensor = self._tensor()
        return tensor.to_host() if isinstance(tensor, _core.DeviceTensor) else tensor

    def _tensor(self) -> NDArray[Any] | _core.DeviceTensor:
        if not isinstance(self._content, np.ndarray | _core.DeviceTensor):
            raise errors.InvalidArgument("this value is not a tensor")
        return self._content

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with others of the same type and shape."""
        if isinstance(self._content, _core.DeviceTensor):
            self._content.copy_from(data._tensor() if isinstance(data, OrtValue) else data)
        else:
            copy_into(self.numpy(), np.asarray(data), "the value")

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.address if isinstance(tensor, _core.DeviceTensor) else tensor.ctypes.data

    def device_name(self) -> str:
        return "cuda" if isinstance(self._content, _core.DeviceTensor) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        """The type in ONNX's spelling, such as "tensor(float)"."""
        return _type_name(self._content)

    def element_type(self) -> int:
        """The ONNX number of the elements' type."""
        return _describe(self._tensor().dtype)[0]

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | _core.DeviceTensor)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        items = self._content
        return isinstance(items, list) and all(isinstance(item, np.ndarray) for item in items)


def _type_name(content: Any) -> str:
    match content:
        case np.ndarray() | _core.DeviceTensor():
            return f"tensor({_describe(content.dtype)[1]})"
        case [first, *_]:
            return f"seq({_type_name(first)})"
        case dict() if content:
            key, value = next(iter(content.items()))
            names = {int: "int64", float: "float", str: "string"}
            return f"map({names[type(key)]},tensor({names[type(value)]}))"
    raise errors.InvalidArgument("an empty value has no type")


def _describe(dtype: np.dtype[Any]) -> tuple[int, str]:
    """ONNX's number and name for an element type."""
    return _core.element_type(np.empty(0, dtype))


def to_gpu(device_type: str, device_id: int) -> int:
    """The GPU's number, or `HOST`."""
    if device_type == "cpu":
        return HOST
    if device_type not in {"cuda", "gpu"}:
        raise errors.NotImplemented(
            f"values on '{device_type}' are not supported; use 'cpu' or 'cuda'"
        )
    if device_id < 0:
        raise errors.InvalidArgument(f"device_id cannot be {device_id}")
    return device_id


def tensor_at(
    gpu: int, address: int, shape: Sequence[int], element_type: ElementType
) -> NDArray[Any] | _core.DeviceTensor:
    """A tensor over memory that the caller keeps alive."""
    if gpu == HOST:
        return array_at(address, shape, element_type)
    return _core.DeviceTensor.at(address, shape, _describe(to_dtype(element_type))[0], gpu)


def to_dtype(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        return _core.numpy_dtype(element_type)
    return np.dtype(element_type)


def array_at(address: int, shape: Sequence[int], element_type: ElementType) -> NDArray[Any]:
    """An array over memory that the caller keeps alive."""
    dtype = to_dtype(element_type)
    if dtype.hasobject or any(size < 0 for size in shape):
        raise errors.InvalidArgument(f"cannot bind a pointer as {dtype} of shape {list(shape)}")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise errors.InvalidArgument("cannot bind a null pointer")
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


def copy_into(target: NDArray[Any], source: Any, subject: str) -> None:
    """Copies with neither casting nor broadcasting."""
    source = np.asarray(source)
    if (source.dtype, source.shape) != (target.dtype, target.shape):
        raise errors.InvalidArgument(
            f"{subject} is {target.dtype} of shape {list(target.shape)}, "
            f"and cannot hold {source.dtype} of shape {list(source.shape)}"
        )
    np.copyto(target, source)
