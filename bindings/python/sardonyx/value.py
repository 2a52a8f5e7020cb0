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


class OrtValue:
    """Make one with the `ortvalue_from_...` and `from_dlpack` methods, or get one from a run."""

    def __init__(self, content: Any) -> None:
        # Whatever `InferenceSession.run` takes and gives. The extension module reads it by name.
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Shares the memory of a contiguous array, and copies any other."""
        expect_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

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
        expect_host(device_type)
        return cls(np.zeros(shape, to_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of any host array that has `__dlpack__`, such as a PyTorch tensor."""
        return cls(np.from_dlpack(data))

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.numpy().astype(dtype or self.numpy().dtype, copy=bool(copy))

    def numpy(self) -> NDArray[Any]:
        """The tensor's elements, not a copy of them."""
        if not isinstance(self._content, np.ndarray):
            raise errors.InvalidArgument("this value is not a tensor")
        return self._content

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with others of the same type and shape."""
        copy_into(self.numpy(), np.asarray(data), "the value")

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """The type in ONNX's spelling, such as "tensor(float)"."""
        return _type_name(self._content)

    def element_type(self) -> int:
        """The ONNX number of the elements' type."""
        return _core.element_type(self.numpy())[0]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        items = self._content
        return isinstance(items, list) and all(isinstance(item, np.ndarray) for item in items)


def _type_name(content: Any) -> str:
    match content:
        case np.ndarray():
            return f"tensor({_core.element_type(content)[1]})"
        case [first, *_]:
            return f"seq({_type_name(first)})"
        case dict() if content:
            key, value = next(iter(content.items()))
            names = {int: "int64", float: "float", str: "string"}
            return f"map({names[type(key)]},tensor({names[type(value)]}))"
    raise errors.InvalidArgument("an empty value has no type")


def expect_host(device_type: str) -> None:
    if device_type != "cpu":
        raise errors.NotImplemented(f"values on '{device_type}' are not supported; use 'cpu'")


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
