import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support import assert_close, check_node, run, run_node, text_model

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
HALVES = [np.float16, ml_dtypes.bfloat16]
NUMBERS = [np.bool_, *INTEGERS, *HALVES, np.float32, np.float64]
EIGHT_BITS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def assert_casts_like_numpy(x, target, **attributes):
    with np.errstate(all="ignore"):
        assert_close(run_node("Cast", [x], to=code(target), **attributes), [x.astype(target)], 0, 0)


@pytest.mark.parametrize("source", NUMBERS)
def test_every_pair_of_numbers(source):
    x = np.linspace(0, 126.9, 77).astype(source)
    for target in NUMBERS:
        assert_casts_like_numpy(x, target)


@pytest.mark.parametrize("source", INTEGERS)
def test_integers_wrap_and_round_once(source):
    limits = np.iinfo(source)
    x = np.random.default_rng(0).integers(limits.min, limits.max, 99, source, endpoint=True)
    x = np.concatenate([x, x >> 13, np.array([limits.min, limits.max], source)])
    for target in np.bool_, *INTEGERS, np.float16, np.float32, np.float64:
        assert_casts_like_numpy(x, target)


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_large_floats_reach_the_wide_integers(source):
    assert_casts_like_numpy(source([-(2.0**62), -1e10, -2.9, 2.9, 2.0**51, 2.0**62] * 9), np.int64)
    assert_casts_like_numpy(source([0.9, 2.0**63, 1.5 * 2.0**63]), np.uint64)
    assert_casts_like_numpy(source([0.9, 2.0**31, 4e9]), np.uint32)
    assert_casts_like_numpy(source([0, -0.0, np.nan, 1e-40]), np.bool_)


@pytest.mark.parametrize("narrow", [*HALVES, *EIGHT_BITS])
def test_every_narrow_float_and_every_tie_between_two(narrow):
    size = np.dtype(narrow).itemsize
    every = np.arange(256**size).astype(f"u{size}").view(narrow)
    assert_casts_like_numpy(every, np.float32)
    with np.errstate(all="ignore"):
        exact = np.sort(every.astype(np.float64))
        ties = ((exact[1:] + exact[:-1]) / 2).astype(np.float32)
        near = [exact, ties, np.nextafter(ties, np.float32(0)), ties * (1 + 2e-7), exact * 1.1]
        x = np.concatenate([*near, [np.inf, -np.inf, 3.4e38]]).astype(np.float32)
    assert_casts_like_numpy(x, narrow, saturate=0)


def test_a_double_is_rounded_to_float16_once():
    assert_casts_like_numpy(np.float64([1 + 2**-11 + 2**-40]), np.float16)


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 4]), ("down", [1, 1, 1, 2]), ("nearest", [1, 1, 2, 2])]
)
def test_powers_of_two_round_as_asked(mode, expected):
    x = np.float32([1, 1.1, 1.5, 2.9, np.nan])
    (y,) = run_node("Cast", [x], to=TensorProto.FLOAT8E8M0, round_mode=mode, opset=24)
    np.testing.assert_array_equal(y.astype("f"), [*expected, np.nan])


def test_numbers_to_strings():
    def printed(x):
        return run_node("Cast", [x], to=TensorProto.STRING)[0].tolist()

    assert printed(np.float32([0.3, 1, np.nan, -np.inf])) == ["0.3", "1", "NaN", "-INF"]
    assert printed(np.float64([1 / 3])) == [repr(1 / 3)]
    assert printed(np.uint64([2**64 - 1])) == [str(2**64 - 1)]
    assert printed(np.array([True, False])) == ["1", "0"]


def test_strings_to_numbers():
    texts = np.array(["1e-5", " +3.5 ", "+INF", "-inf", "NaN"], object)
    check_node("Cast", [texts], to=1, expected=[np.float32([1e-5, 3.5, np.inf, -np.inf, np.nan])])
    texts = np.array([str(2**63 - 1), "-7", "100.5"], object)
    check_node("Cast", [texts], to=7, expected=[np.int64([2**63 - 1, -7, 100])])
    for text in "", "12 apples":
        with pytest.raises(Exception, match=f"cannot read '{text}' as a number"):
            run_node("Cast", [np.array([text], object)], to=1)


def test_the_first_opset_names_its_type():
    check_node("Cast", [np.float32([1.5])], to="INT32", opset=1, expected=[np.int32([1])])


def test_bits_are_read_inside_a_chain():
    model = text_model(
        "g (float[3] x) => (y) { n = Neg(x) b = BitCast <to = 6> (n) y = BitwiseNot(b) }", opset=26
    )
    x = np.float32([0, 1.5, -np.inf])
    assert_close(run(model, {"x": x}), [~(-x).view(np.int32)])
    with pytest.raises(Exception, match="cannot read the bits"):
        run_node("BitCast", [x], to=7, opset=26)
