"""`OrtValue` and `IOBinding`."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from sardonyx import InferenceSession, IOBinding, OrtValue, errors
from support import samples


@pytest.fixture
def session():
    return InferenceSession(samples.serialize(samples.SCALED))


def floats(*numbers):
    return np.array(numbers, np.float32)


def test_a_value_shares_its_arrays_memory():
    array = floats(1, 2)
    value = OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(floats(3, 4))
    assert array.tolist() == [3, 4]
    assert value.data_ptr() == array.ctypes.data
    assert (value.shape(), value.data_type(), value.device_name()) == ([2], "tensor(float)", "cpu")
    assert value.element_type() == onnx.TensorProto.FLOAT
    with pytest.raises(errors.InvalidArgument, match="cannot hold"):
        value.update_inplace(floats(1))


def test_onnx_element_types():
    bits = np.array([0x3F80], np.uint16)
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    assert (value.numpy().dtype, value.numpy()[0]) == (ml_dtypes.bfloat16, 1)
    assert (
        OrtValue.ortvalue_from_shape_and_type([1], onnx.TensorProto.INT8).numpy().dtype == np.int8
    )
    with pytest.raises(errors.InvalidArgument, match="element type 99"):
        OrtValue.ortvalue_from_shape_and_type([1], 99)


def test_dlpack_in_and_out_without_copies(session):
    array = floats(1, 2)
    value = OrtValue.from_dlpack(array)
    [output] = session.run_with_ort_values(None, {"x": value})
    assert value.data_ptr() == array.ctypes.data
    assert np.from_dlpack(output).ctypes.data == output.data_ptr()
    assert np.asarray(output).tolist() == [2, 4]


def test_a_sequence_value_can_be_fed_back():
    session = InferenceSession(samples.serialize(samples.identity("seq(float[n])")))
    [value] = session.run_with_ort_values(None, {"x": [floats(1)]})
    assert (value.is_tensor_sequence(), value.data_type()) == (True, "seq(tensor(float))")
    assert session.run(None, {"x": value}) == [[floats(1)]]


def test_bound_pointers_are_read_and_written_at_each_run(session):
    source, target = floats(1, 2), floats(0, 0)
    binding = IOBinding(session)
    place = {"device_type": "cpu", "device_id": 0, "element_type": np.float32, "shape": (2,)}
    binding.bind_input(name="x", buffer_ptr=source.ctypes.data, **place)
    binding.bind_output(name="y", buffer_ptr=target.ctypes.data, **place)
    session.run_with_iobinding(binding)
    assert target.tolist() == [2, 4]
    source += 10
    session.run_with_iobinding(binding)
    assert target.tolist() == [22, 24]
    assert binding.get_outputs()[0].data_ptr() == target.ctypes.data


def test_an_output_without_memory_follows_the_shape_and_is_never_overwritten(session):
    binding = session.io_binding()
    binding.bind_output("y")
    binding.bind_cpu_input("x", floats(1))
    session.run_with_iobinding(binding)
    [first] = binding.get_outputs()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(floats(5, 6)))
    session.run_with_iobinding(binding)
    assert (first.numpy().tolist(), binding.copy_outputs_to_cpu()[0].tolist()) == ([2], [10, 12])


def test_bad_bindings(session):
    binding = session.io_binding()
    binding.bind_cpu_input("x", floats(1, 2))
    with pytest.raises(errors.InvalidArgument, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(errors.InvalidArgument, match="no output named 'z'"):
        binding.bind_output("z")
    with pytest.raises(errors.InvalidArgument, match="null"):
        binding.bind_input("x", "cpu", 0, np.float32, [2], 0)
    with pytest.raises(errors.NotImplemented, match="cann"):
        binding.bind_output("y", "cann")
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_shape_and_type([1], np.float32))
    with pytest.raises(errors.InvalidArgument, match=r"'y'.*\[1\].*\[2\]"):
        session.run_with_iobinding(binding)
