"""Python objects on their way into a run and out of it."""

import gc
import sys
import types

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from sardonyx import InferenceSession
from sardonyx.errors import InvalidArgument
from support import samples

NUMERIC_TYPES = [
    name for name, _ in onnx.TensorProto.DataType.items() if name not in ("UNDEFINED", "STRING")
]


def echo(type_text, value):
    session = InferenceSession(samples.serialize(samples.identity(type_text)))
    return session.run(None, {"x": value})[0]


@pytest.mark.parametrize("name", NUMERIC_TYPES)
def test_every_dtype_goes_through(name):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name))
    array = np.array([[1, 0.5, 1], [0, 1, 1]]).astype(dtype)
    result = echo(f"{name.lower()}[a, b]", array)
    assert (result.dtype, result.shape) == (dtype, array.shape)
    assert result.tobytes() == array.tobytes()


def _misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "transposed": lambda array: array.T,
    "strided": lambda array: array[::-2, 1:],
    "broadcast": lambda array: np.broadcast_to(array[0], (5, 4)),
    "big-endian": lambda array: array.astype(">f4"),
    "misaligned and read-only": _misaligned,
    "empty": lambda array: array[:0],
    "buffer": memoryview,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout_is_read(layout):
    array = LAYOUTS[layout](np.arange(12, dtype=np.float32).reshape(3, 4))
    assert_array_equal(echo("float[a, b]", array), np.asarray(array, np.float32), strict=True)


def test_equivalent_dtypes_are_the_same_type():
    assert echo("int64[n]", np.array([7], np.longlong)).dtype == np.int64


@pytest.mark.parametrize("value", [3, np.int64(3), np.array(3)])
def test_scalars(value):
    assert_array_equal(echo("int64", value), np.array(3), strict=True)


def test_lists_take_the_declared_dtype():
    assert_array_equal(echo("int32[a, b]", [[1, 2]]), np.array([[1, 2]], np.int32), strict=True)


@pytest.mark.parametrize("dtype", [object, str, np.dtypes.StringDType(), None])
def test_strings(dtype):
    words = [["", "naïve"], ["日本語", "a\0b"]]
    result = echo("string[a, b]", np.array(words, dtype) if dtype else words)
    assert (result.dtype, result.tolist()) == (object, words)


def test_bytes_that_are_not_utf8_survive():
    [text] = echo("string[n]", np.array([b"\xff!"]))
    assert text.encode(errors="surrogateescape") == b"\xff!"
    assert echo("string[n]", [text]).tolist() == [text]


def test_sequences():
    first, second = echo("seq(float[n])", [np.ones(2, np.float32), [1, 2, 3]])
    assert (first.tolist(), second.tolist()) == ([1, 1], [1, 2, 3])
    assert echo("seq(float[n])", []) == []


def test_optionals():
    assert echo("optional(float[n])", None) is None
    assert echo("optional(float[n])", [4]).tolist() == [4]


def test_maps_come_out_as_dicts():
    session = InferenceSession(samples.serialize(samples.CLASSIFIER))
    [rows] = session.run(None, {"scores": [[1, 2], [3, 4]]})
    assert rows == [{"cat": 1, "dog": 2}, {"cat": 3, "dog": 4}]


@pytest.mark.parametrize("counts", [{"dog": 3}, [{"dog": 3.0}]])
def test_maps_go_in_as_dicts(counts):
    session = InferenceSession(samples.serialize(samples.VECTORIZER))
    assert session.run(None, {"counts": counts})[0].tolist() == [[0, 3]]


def test_outputs_are_writable_and_outlive_the_session():
    session = InferenceSession(samples.serialize(samples.identity("float[n]")))
    source = np.ones(3, np.float32)
    [first] = session.run(None, {"x": source})
    first += 1
    session.run(None, {"x": source * 5})
    del session
    gc.collect()
    assert (source.tolist(), first.tolist()) == ([1, 1, 1], [2, 2, 2])


def test_a_run_keeps_no_reference_to_its_inputs():
    session = InferenceSession(samples.serialize(samples.SCALED))
    source = np.ones(3, np.float32)
    before = sys.getrefcount(source)
    [output] = session.run(None, types.MappingProxyType({"x": source}))
    assert sys.getrefcount(source) == before
    assert sys.getrefcount(output) == before


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.zeros(2), "double"),
        (np.zeros((2, 2), np.float32), "rank"),
        (np.zeros(2, "datetime64[s]"), "datetime64"),
        ([[1], [2, 3]], "sequence"),
        (["one"], "could not convert"),
        ({"a": 1}, "dict"),
        (object(), "object"),
        (None, "missing"),
    ],
)
def test_a_bad_value_is_named_and_the_session_goes_on(value, cause):
    session = InferenceSession(samples.serialize(samples.SCALED))
    with pytest.raises(InvalidArgument, match=f"'x'.*{cause}"):
        session.run(None, {"x": value})
    assert session.run(None, {"x": [1]})[0].tolist() == [2]
