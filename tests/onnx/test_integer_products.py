"""Integer products are exact, whichever method their values lead to."""

import numpy as np
import pytest

from support import check_node, node_model, run_node, run_onnxruntime, session

BYTES = [np.uint8, np.int8]


def around(rng, shape, dtype, zero, spread):
    """A bell curve with long tails, which reach both ends of the range."""
    info = np.iinfo(dtype)
    return (zero + spread * rng.standard_t(3, shape)).round().clip(info.min, info.max).astype(dtype)


def exact_matmul(a, b, a_zero, b_zero):
    return ((a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero)).astype(np.int32)


@pytest.mark.parametrize("b_type", BYTES)
@pytest.mark.parametrize("a_type", BYTES)
@pytest.mark.parametrize("above_lowest", [0, 3, 128, 200, 255])
def test_matmul_from_quiet_to_extreme_inputs(a_type, b_type, above_lowest):
    rng = np.random.default_rng(above_lowest)
    a_zero = a_type(np.iinfo(a_type).min + above_lowest)
    low, high = np.iinfo(b_type).min, np.iinfo(b_type).max
    for depth, columns, top in (5, 3, high), (64, 16, low + 127), (203, 150, high):
        # With only extreme weights, any group that is over its budget overflows somewhere.
        b = rng.choice([low, top], (depth, columns)).astype(b_type)
        b[:, :2] = low, top
        b_zero = rng.integers(low, high, columns, b_type)
        inputs = [np.zeros((1, depth), a_type), b, a_zero, b_zero]
        model, _ = node_model("MatMulInteger", inputs, constants=[1, 2, 3], dynamic=True)
        product = session(model, threads=2)
        for rows in 1, 2, 7, 131:
            for spread in 2, 15, 25, 40, 70, 10_000:
                a = around(rng, (rows, depth), a_type, a_zero, spread)
                (y,) = product.run(None, {"x0": a})
                assert np.array_equal(y, exact_matmul(a, b, a_zero, b_zero)), (depth, rows, spread)


@pytest.mark.parametrize("zero", [0, 128])
def test_every_sum_at_the_edge_of_the_budget(zero):
    b = np.tile(np.int8([-128, 127] * 32), (8, 1))
    a = np.full((512, 40, 8), zero, np.uint8)
    for i, places in enumerate([[0, 1], [2, 3, 6, 7]]):
        totals = np.arange(256) + (100 if zero == 0 else -128) + np.arange(-4, 4).repeat(32)
        parts = (totals[:, None] + np.arange(len(places))) // len(places)
        a[256 * i : 256 * (i + 1), 0, places] = zero + parts
    a = a.reshape(-1, 8)
    check_node(
        "MatMulInteger",
        [a, b, np.uint8(zero)],
        expected=[exact_matmul(a, b, zero, 0)],
        constants=[1, 2],
    )


SHAPES = [
    ((2, 3, 9), (9, 70)),
    ((2, 5, 9), (2, 9, 17)),
    ((2, 1, 5, 9), (3, 9, 4)),
    ((9,), (2, 9, 4)),
    ((4, 9), (9,)),
    ((3, 0), (0, 5)),
    ((0, 4), (4, 5)),
]


@pytest.mark.parametrize(("a_shape", "b_shape"), SHAPES)
@pytest.mark.parametrize("constants", [[], [1, 3]])
def test_matmul_shapes(a_shape, b_shape, constants):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, a_shape, np.uint8), rng.integers(-128, 128, b_shape, np.int8)
    expected = [exact_matmul(a, b, 7, -3)]
    inputs = [a, b, np.uint8(7), np.int8(-3)]
    check_node("MatMulInteger", inputs, expected=expected, constants=constants, dynamic=True)


def test_zero_points_for_each_row():
    rng = np.random.default_rng(1)
    a, b, zeros = (rng.integers(0, 256, shape, np.uint8) for shape in [(4, 4), (4, 6), 4])
    check_node("MatMulInteger", [a, b, zeros], expected=[exact_matmul(a, b, zeros[:, None], 0)])


def random_conv(rng, x_type, w_type):
    rank = int(rng.choice([1, 2, 2, 3]))
    groups, inputs, outputs = rng.choice(
        [(1, 3, 20), (1, 40, 70), (3, 5, 4), (75, 1, 1), (4, 1, 2)]
    )
    taps = rng.choice([1, 1, 2, 3], rank)
    attributes = {
        "group": int(groups),
        "strides": rng.choice([1, 1, 2], rank).tolist(),
        "dilations": rng.choice([1, 1, 2], rank).tolist(),
        "pads": (rng.integers(0, 4, 2 * rank) * rng.integers(2)).tolist(),
    }
    zero = x_type(np.iinfo(x_type).min + rng.choice([0, 120]))
    x = around(
        rng, (2, groups * inputs, *rng.integers(5, 18 - 4 * rank + 1, rank)), x_type, zero, 20
    )
    w = rng.integers(0, 256, (groups * outputs, inputs, *taps)).astype(w_type)
    w_zero = rng.integers(0, 256, len(w)).astype(w_type)
    centred = [x - np.float32(zero), (w.T - w_zero.astype(np.float32)).T]
    # No sum is large enough for float32 to round it.
    (sums,) = run_onnxruntime(*node_model("Conv", centred, **attributes))
    return x, zero, w, w_zero, sums.astype(np.int32), attributes


@pytest.mark.parametrize("w_type", BYTES)
@pytest.mark.parametrize("x_type", BYTES)
def test_convolutions(x_type, w_type):
    rng = np.random.default_rng([x_type == np.int8, w_type == np.int8, 1])
    for trial in range(20):
        x, zero, w, w_zero, sums, options = random_conv(rng, x_type, w_type)
        options |= {"constants": range(1, 9) if trial % 4 else [], "threads": 2}
        check_node("ConvInteger", [x, w, zero, w_zero], expected=[sums], **options)

        along_channels = (-1,) + (1,) * (x.ndim - 2)
        bias = rng.integers(-999, 999, len(w), np.int32)
        x_scale, w_scale, y_scale = np.float32(0.1), rng.random(len(w), np.float32), np.float32(20)
        scale = (x_scale * w_scale / y_scale).reshape(along_channels)
        steps = np.rint((sums + bias.reshape(along_channels)).astype(np.float32) * scale)
        y = (steps + 9).clip(np.iinfo(w_type).min, np.iinfo(w_type).max).astype(w_type)
        inputs = [x, x_scale, zero, w, w_scale, w_zero, y_scale, w_type(9), bias]
        check_node("QLinearConv", inputs, expected=[y], **options)


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(255), np.int8(3)], ids=repr)
@pytest.mark.parametrize(("channels", "sizes"), [(64, (8, 8)), (68, (23, 9)), (916, (6, 7))])
def test_3x3_convolutions_at_the_ends_of_the_range(zero, channels, sizes):
    rng = np.random.default_rng(2)
    x = rng.integers(0, 256, (2, channels, *sizes)).astype(zero.dtype)
    w, w_zero = (
        rng.integers(0, 256, (70, channels, 3, 3), np.uint8),
        rng.integers(0, 256, 70, np.uint8),
    )
    x[0], w[:2], w_zero[:2] = ~zero, np.uint8([0, 255])[:, None, None, None], [255, 0]
    padded = np.pad(x - np.float64(zero), [(0, 0), (0, 0), (1, 1), (2, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    sums = np.einsum("ncyxij,jicm->nmyx", windows, w.T - np.float64(w_zero), optimize=True)
    options = {"pads": [1, 2, 1, 0], "constants": [1, 2, 3], "threads": 2}
    check_node("ConvInteger", [x, w, zero, w_zero], expected=[sums.astype(np.int32)], **options)


def test_qlinear_matmul_rounds_before_it_adds_the_zero_point():
    a, b = np.arange(40, dtype=np.uint8).reshape(-1, 1), np.ones((1, 20), np.int8)
    one = np.float32(1)
    check_node("QLinearMatMul", [a, one, np.uint8(20), b, one, np.int8(0), 2 * one, np.int8(1)])


A, B, X, W = (np.ones(shape, np.uint8) for shape in [(2, 4), (4, 3), (1, 2, 4), (3, 2, 1)])
ONE, ZERO = np.float32(1), np.uint8(0)
BAD = [
    ("MatMulInteger", [A, A], "cannot multiply"),
    ("MatMulInteger", [A, B, ZERO, np.zeros(2, np.uint8)], "weights' zero point must be"),
    ("MatMulInteger", [A, B, np.int8(0)], "input's zero point must be one uint8"),
    ("ConvInteger", [X, W[:, :1]], "cannot convolve 2 channels"),
    ("QLinearConv", [X, ONE, ZERO, W, np.ones(2, np.float32), ZERO, ONE, ZERO], "scale must be"),
    ("QLinearConv", [X, ONE, ZERO, W, ONE, ZERO, ONE, ZERO, np.ones(4, np.int32)], "bias must be"),
]


@pytest.mark.parametrize(("op", "inputs", "cause"), BAD, ids=[case[0] for case in BAD])
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_input_names_the_node_and_the_cause(op, inputs, cause, dynamic):
    with pytest.raises(Exception, match=f"subject.*{cause}"):
        run_node(op, inputs, dynamic=dynamic)
