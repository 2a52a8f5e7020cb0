"""Conversions to and from quantized values, and the 8-bit operators of com.microsoft."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from support import check_node, node_model, run, run_node, run_onnxruntime

INTEGERS = [np.uint8, np.int8, np.uint16, np.int16, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2]
FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn]
GRANULARITIES = [
    ((), {}),
    ((12,), {}),
    ((7,), {"axis": -1}),
    ((2, 3, 7), {"block_size": 4}),
    ((2, 12, 3), {"block_size": 3, "axis": 2}),
]


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_there_and_back(dtype):
    rng = np.random.default_rng(0)
    for trial, (shape, attributes) in enumerate(GRANULARITIES * 2):
        real = np.float16 if trial == 6 else np.float32
        x = (rng.integers(-64, 64, (2, 12, 7)) ** 3 / 64).astype(real)
        scale = np.asarray(rng.choice([0.25, 2, 0.3, 7], shape), real)
        zero = np.asarray(rng.integers(0, 1 if dtype in FLOATS else 2, shape)).astype(dtype)
        options = attributes | {
            "opset": 25,
            "constants": [1, 2][: trial // 2],
            "dynamic": trial % 3 == 0,
        }
        (q,) = check_node("QuantizeLinear", [x, scale, zero], **options)
        check_node("DequantizeLinear", [q, scale, zero], rtol=0, atol=0, **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_ties_go_to_even_and_infinities_saturate(dtype):
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, np.inf, -np.inf, 3e38, -3e9] * 5)
    info = np.iinfo(dtype)
    expected = np.array([3, 5, 5, 3, 1, info.max, info.min, info.max, info.min] * 5, dtype)
    check_node("QuantizeLinear", [x, np.float32(1), dtype(3)], expected=[expected])


@pytest.mark.parametrize("shift", [0, 9, -9, None])
def test_dynamic_quantization(shift):
    x = np.random.default_rng(1).normal(size=(3, 7001)).astype(np.float32)
    x = x * 0 if shift is None else x + shift
    check_node("DynamicQuantizeLinear", [x], outputs=3, rtol=0, atol=0, threads=2, dynamic=True)


@pytest.mark.parametrize("grouping", [{"bits": 3}, {"bits": 8}, {"radix": 3, "group_size": 39}])
@pytest.mark.parametrize("word", [2, 12])
def test_pack_and_unpack(grouping, word):
    x = np.random.default_rng(2).integers(0, 3, (2, 50, 3), np.uint8)
    (words,) = check_node("Pack", [x], axis=1, output_type=word, opset=29, **grouping)
    check_node("Unpack", [words, np.int64(50)], expected=[x], axis=1, opset=29, **grouping)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_formats(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = np.random.default_rng(3).integers(0, 256, 6 * size, np.uint8)
    options = {"format": name, "shape": [3, 2 * elements], "opset": 29}
    if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
        with pytest.raises(Exception, match=f"'{name}' is not supported"):
            run_node("DequantizePacked", [x], **options)
    else:
        check_node("DequantizePacked", [x], rtol=0, atol=0, **options)


def microsoft_cases():
    """Weights have seven bits, so that ONNX Runtime's products do not saturate."""
    rng = np.random.default_rng(4)

    def quantized(*shape):
        return [rng.integers(0, 256, shape, np.uint8), np.float32(0.0213), np.uint8(121)]

    def weights(*shape):
        scale = rng.uniform(0.001, 0.002, shape[-1]).astype(np.float32)
        return [rng.integers(-63, 64, shape, np.int8), scale, np.zeros(shape[-1], np.int8)]

    def floats(*shape):
        return rng.normal(size=shape).astype(np.float32)

    y, fine = [np.float32(0.0371), np.uint8(130)], [np.float32(1 / 256), np.uint8(0)]
    image, (a, a_scale, a_zero) = quantized(2, 5, 6, 7), quantized(2, 5, 8)
    w, w_scale, w_zero = weights(8, 24)
    yield "QLinearAdd", [*image, *quantized(7), *y], {}
    yield "QLinearMul", [*image, *quantized(6, 1), *y], {}
    yield "QLinearWhere", [image[0] > 99, *image, *quantized(7), *y], {}
    yield "QLinearSigmoid", [*image, *fine], {}
    yield "QLinearLeakyRelu", [*image, *y], {"alpha": 0.2}
    yield "QLinearConcat", [*y, *image, *quantized(2, 1, 6, 7)], {"axis": 1}
    for last in 0, 1:
        yield "QLinearGlobalAveragePool", [*image, *y], {"channels_last": last}
        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": last}
        yield "QLinearAveragePool", [*image, *y], {"channels_last": last, **window}
    for offset in (
        rng.integers(-9999, 9999, 24, np.int32),
        rng.integers(-9999, 9999, (5, 24), np.int32),
    ):
        yield "QGemm", [a[0], a_scale, a_zero, w, w_scale, w_zero, offset, *y], {"alpha": 0.5}
    yield "QGemm", [a[0].T, a_scale, a_zero, w.T, w_scale, w_zero], {"transA": 1, "transB": 1}
    yield "DynamicQuantizeMatMul", [floats(2, 5, 8), w, w_scale, w_zero, floats(24)], {}
    yield "MatMulIntegerToFloat", [a, w, a_scale, w_scale, a_zero, w_zero, floats(24)], {}
    mask = np.int32([5, 3])
    yield "QAttention", [a, w, floats(24), a_scale, w_scale, mask, a_zero, w_zero], {"num_heads": 2}
    (w, *w_grid), (r, *r_grid) = weights(1, 8, 12), weights(1, 3, 12)
    grids = [parameter[None] for parameter in w_grid + r_grid]
    lstm = [floats(4, 2, 8), w, r, floats(1, 24), None, None, None, None, *grids]
    yield "DynamicQuantizeLSTM", lstm, {"hidden_size": 3, "outputs": 3}


CASES = list(microsoft_cases())


def assert_within_a_step(model, feeds, atol=1e-5):
    for ours, theirs in zip(run(model, feeds), run_onnxruntime(model, feeds), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype == np.float32:
            np.testing.assert_allclose(ours, theirs, atol=atol)
        else:
            assert np.abs(ours.astype(int) - theirs).max() <= 1
            assert (ours != theirs).mean() < 0.02


@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[case[0] for case in CASES])
def test_microsoft_operators(op, inputs, options):
    model, feeds = node_model(op, inputs, domain="com.microsoft", constants=range(1, 12), **options)
    # ONNX Runtime rounds an LSTM's inputs and state to 8 bits too.
    assert_within_a_step(model, feeds, 5e-3 if op == "DynamicQuantizeLSTM" else 1e-5)


@pytest.mark.parametrize("opset", [11, 13])
def test_qlinear_softmax(opset):
    x = np.random.default_rng(5).integers(0, 256, (9, 5, 6), np.uint8)
    inputs = [x, np.float32(0.03), np.uint8(9), np.float32(1 / 256), np.uint8(0)]
    model, feeds = node_model(
        "QLinearSoftmax", inputs, domain="com.microsoft", constants=range(1, 5), axis=1
    )
    model.graph.node[0].attribute.add(name="opset", type=2, i=opset)
    assert_within_a_step(model, feeds)


X = np.ones((2, 6), np.float32)
BAD = [
    ("QuantizeLinear", [X, X[0, :4]], {}, "scale does not fit"),
    ("QuantizeLinear", [X[:, :1], X[0]], {}, "scale does not fit"),
    ("QuantizeLinear", [X, X[0], np.zeros(5, np.uint8)], {}, "zero point does not fit"),
    ("QuantizeLinear", [X, X[:, :2]], {"block_size": 2}, "scale does not fit"),
    ("DequantizeLinear", [X.astype(np.int8), X[0, 0], np.uint8(0)], {}, "cannot dequantize"),
    ("Unpack", [X.astype(np.uint8), np.int64(3)], {"bits": 4, "opset": 29}, "not as many"),
]


@pytest.mark.parametrize(("op", "inputs", "options", "cause"), BAD, ids=[case[0] for case in BAD])
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_input_names_the_node_and_the_cause(op, inputs, options, cause, dynamic):
    with pytest.raises(Exception, match=f"subject.*{cause}"):
        run_node(op, inputs, dynamic=dynamic, **options)


def test_long_runs_for_each_channel():
    rng = np.random.default_rng(6)
    x, scale = rng.normal(size=(2, 5, 41, 53)).astype(np.float32), rng.random(5, np.float32) / 20
    for zero in None, rng.integers(-9, 9, 5, np.int8):
        check_node("QuantizeLinear", [x, scale, zero], constants=[1, 2], threads=2)
