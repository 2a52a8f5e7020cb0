"""MatMulNBits and GatherBlockQuantized."""

import ml_dtypes
import numpy as np
import pytest

from sardonyx import errors
from support import (
    check,
    check_node,
    node_model,
    optimized_ops,
    run,
    run_node,
    run_onnxruntime,
    text_model,
)

MICROSOFT = "com.microsoft"


def pack(codes, bits):
    """Along the last axis, which is filled up to whole bytes."""
    each = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return sum(codes[..., i::each] << (i * bits) for i in range(each)).astype(np.uint8)


def weights(rng, depth, columns, bits=4, block=32, zeros=None, dtype=np.float32):
    """Returns the matrix in float64, the inputs that stand for it, and the node's options."""
    blocks = -(-depth // block)
    codes = rng.integers(2**bits, size=(columns, blocks, block))
    scales = (rng.normal(size=(columns, blocks)) / 2**bits / depth**0.5).astype(dtype)
    points = np.full(scales.shape, 2 ** (bits - 1))
    if zeros:
        points = rng.integers(2**bits, size=scales.shape)
    if zeros == "floats":
        points = (points + rng.random(scales.shape)).astype(dtype)
    matrix = (codes - points[..., None]) * scales[..., None].astype(np.float64)
    given = {None: None, "floats": points}[zeros] if zeros != "packed" else pack(points, bits)
    options = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    options |= {"domain": MICROSOFT, "constants": (1, 2, 3, 5), "dynamic": True}
    return matrix.reshape(columns, -1)[:, :depth].T, [pack(codes, bits), scales, given], options


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [16, 32, 128, 512])
@pytest.mark.parametrize("zeros", [None, "packed", "floats"])
def test_matmul(bits, block, zeros):
    rng = np.random.default_rng(bits * block)
    depth, columns = int(rng.integers(200, 700)), int(rng.integers(1, 150))
    matrix, inputs, options = weights(rng, depth, columns, bits, block, zeros)
    bias = rng.normal(size=columns).astype("f")
    for shape in [(), (1, 2), (5,), (3, 9), (0,)]:
        a = rng.normal(size=(*shape, depth)).astype("f")
        expected = [(a @ matrix + bias).astype("f")]
        check_node("MatMulNBits", [a, *inputs, None, bias], expected=expected, **options)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zeros", [None, "packed"])
def test_matmul_reads_the_layout_of_onnxruntime(bits, zeros):
    rng = np.random.default_rng(0)
    _, inputs, options = weights(rng, 96, 20, bits, zeros=zeros)
    a = rng.normal(size=(2, 96)).astype("f")
    check_node("MatMulNBits", [a, *inputs], run_onnxruntime, **options)


@pytest.mark.parametrize("block", [16, 32, 256])
@pytest.mark.parametrize("zeros", [None, "packed", "floats"])
@pytest.mark.parametrize("rows", [1, 7, 100])
def test_accuracy_level_4(block, zeros, rows):
    """Rows that 8 bits hold lose nothing, and others at most half a step for each element."""
    rng = np.random.default_rng(rows)
    matrix, inputs, options = weights(rng, 300, 70, 4, block, zeros)
    options["accuracy_level"] = 4
    a = rng.integers(-127, 128, (rows, 300)).astype("f") / 64
    a[:, ::16] = 127 / 64
    a[0] = -127 / 64
    check_node("MatMulNBits", [a, *inputs], expected=[(a @ matrix).astype("f")], **options)
    a = rng.uniform(-1, 1, a.shape).astype("f")
    (y,) = run_node("MatMulNBits", [a, *inputs], **options)
    assert (abs(y - a @ matrix) <= abs(matrix).sum(0) / 254).all()


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("value", [np.inf, np.nan, 1e36])
def test_extreme_rows(level, value):
    rng = np.random.default_rng(1)
    matrix, inputs, options = weights(rng, 64, 20)
    a = rng.normal(size=(2, 64)).astype("f")
    a[0, 5] = value
    with np.errstate(invalid="ignore"):
        expected = [(a @ matrix).astype("f")]
    check_node("MatMulNBits", [a, *inputs], expected=expected, accuracy_level=level, **options)


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_threads_change_no_bit(rows):
    rng = np.random.default_rng(2)
    _, inputs, options = weights(rng, 1024, 300)
    model, feeds = node_model("MatMulNBits", [rng.random((rows, 1024), "f"), *inputs], **options)
    np.testing.assert_array_equal(run(model, feeds, threads=2), run(model, feeds, threads=1))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("constants", [(), (1, 2, 3)])
def test_narrow_floats_and_fed_weights(dtype, constants):
    rng = np.random.default_rng(3)
    for zeros in (None, "packed", "floats"):
        matrix, inputs, options = weights(rng, 70, 9, zeros=zeros, dtype=dtype)
        a = rng.normal(size=(2, 70)).astype(dtype)
        expected = [(a.astype("d") @ matrix).astype(dtype)]
        check_node(
            "MatMulNBits", [a, *inputs], expected=expected, **options | {"constants": constants}
        )


def test_group_indices_and_a_projection_left_out():
    rng = np.random.default_rng(4)
    _, inputs, options = weights(rng, 64, 8, block=16)
    a = rng.normal(size=(2, 64)).astype("f")
    groups = rng.permutation(np.arange(64, dtype=np.int32) // 16)
    codes = np.stack([inputs[0] & 15, inputs[0] >> 4], -1).reshape(8, 64)
    expected = a @ ((codes - np.float32(8)) * inputs[1][:, groups]).T
    check_node("MatMulNBits", [a, *inputs, groups], expected=[expected], **options)
    empty = [inputs[0][:0], inputs[1][:0]]
    check_node("MatMulNBits", [a, *empty], expected=[np.zeros((2, 8), "f")], **options)


@pytest.mark.parametrize("rows", [1, 20])
def test_epilogue(rows):
    rng = np.random.default_rng(5)
    matrix, (codes, scales, _), _ = weights(rng, 288, 288)
    model = text_model(
        """g (float[N,288] x) => (y) {
            p = com.microsoft.MatMulNBits <K = 288, N = 288, block_size = 32> (x, codes, scales)
            s = Add(p, x)
            y = Tanh(s)
        }""",
        codes=codes,
        scales=scales,
    )
    x = rng.normal(size=(rows, 288)).astype("f")
    check(model, {"x": x}, expected=[np.tanh(x @ matrix + x).astype("f")])
    assert optimized_ops(model) == ["BlockMatMul"]


@pytest.mark.parametrize(
    ("short", "change", "message"),
    [(1, {}, "bytes of weights"), (2, {}, "scales"), (3, {}, "zero points"),
     (None, {"block_size": 24}, "power of two"), (None, {"K": 63}, "rows of 63"),
     (None, {"bits": 3}, "2, 4 or 8")],
)  # fmt: skip
def test_wrong_sizes(short, change, message):
    _, inputs, options = weights(np.random.default_rng(6), 64, 8, zeros="packed")
    inputs = [np.ones((1, 64), "f"), *inputs]
    if short:
        inputs[short] = inputs[short][1:]
    with pytest.raises(errors.Fail, match=f"subject.*{message}"):
        run_node("MatMulNBits", inputs, **options | change | {"dynamic": False})


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [False, True])
def test_gather_packed(bits, zeros):
    rng = np.random.default_rng(bits)
    inputs = [pack(rng.integers(2**bits, size=(10, 48)), bits), np.array([[3, -1], [0, 3]])]
    inputs += [rng.random((10, 3), "f"), pack(rng.integers(2**bits, size=(10, 3)), bits)]
    options = {"domain": MICROSOFT, "constants": (0, 2, 3), "bits": bits, "block_size": 16}
    check_node("GatherBlockQuantized", inputs[: 3 + zeros], run_onnxruntime, **options)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize(("gathered", "quantized"), [(0, 2), (1, 1), (2, 1)])
def test_gather_on_any_axes(dtype, gathered, quantized):
    rng = np.random.default_rng(7)
    data = rng.integers(8, size=(3, 20, 40)).astype(dtype)
    blocks = np.arange(data.shape[quantized]) // 16
    shape = list(data.shape)
    shape[quantized] = blocks[-1] + 1
    scales = rng.random(shape, "f")
    zeros = None if dtype == ml_dtypes.float8_e4m3fn else rng.integers(8, size=shape).astype(dtype)
    table = data.astype("f") - (0 if zeros is None else zeros.astype("f").take(blocks, quantized))
    table *= scales.take(blocks, quantized)
    expected = table.take([[2, -1, 0]], gathered)
    np.moveaxis(expected, gathered + 1, 0)[2] = 0
    check_node(
        "GatherBlockQuantized",
        [data, np.array([[2, -1, 99]], np.int32), scales, zeros],
        expected=[expected],
        domain=MICROSOFT,
        constants=(0, 2, 3),
        gather_axis=gathered,
        quantize_axis=quantized,
        block_size=16,
    )
