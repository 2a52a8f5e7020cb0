"""Conv, ConvTranspose and FusedConv, over the paths that different shapes take."""

import numpy as np
import pytest

import sardonyx
from support import (
    assert_close,
    check,
    check_node,
    node_model,
    run,
    run_node,
    run_onnxruntime,
    text_model,
)

# (groups, inputs of a group, outputs of a group)
CHANNELS = [
    *[(1, 1, 1), (1, 3, 20), (1, 8, 16), (1, 17, 35), (1, 40, 3), (2, 9, 24), (3, 5, 2)],
    *[(3, 1, 1), (16, 1, 1), (43, 1, 1), (11, 1, 3), (8, 4, 4), (9, 2, 2), (5, 8, 8), (2, 2, 3)],
]


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def filters(rng, *shape):
    return normal(rng, *shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def random_case(seed, transposed=False):
    rng = np.random.default_rng(seed)
    groups, inputs, outputs = CHANNELS[seed % len(CHANNELS)]
    rank = int(rng.choice([1, 2, 2, 2, 3]))
    taps = rng.choice([1, 2, 3, 3, 5, 7] if rank < 3 else [1, 2, 3], rank)
    strides = rng.choice([1, 1, 2, 3], rank)
    dilations = rng.choice([1, 1, 1, 2, 3], rank)
    reach = (taps - 1) * dilations + 1
    sizes = reach + rng.integers(0, [300, 18, 5][rank - 1], rank)
    attributes = {"group": groups, "strides": strides.tolist(), "dilations": dilations.tolist()}
    if rng.random() < 0.2 and (dilations == 1).all() and (taps >= strides).all():
        attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        attributes["pads"] = rng.integers(0, np.tile(reach + (not transposed), 2)).tolist()
        if transposed:
            attributes["output_padding"] = rng.integers(0, strides).tolist()
    shape = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    x = normal(rng, rng.integers(1, 3), groups * inputs, *sizes)
    bias = normal(rng, groups * outputs) if seed % 4 else None
    return [x, filters(rng, *shape, *taps), bias], attributes


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("seed", range(120))
def test_random_attributes(op, seed):
    inputs, attributes = random_case(seed, op == "ConvTranspose")
    options = {"constants": [1, 2] if seed % 7 < 4 else [], "dynamic": seed % 2 == 0} | attributes
    [y] = check_node(op, inputs, run_onnxruntime, threads=2, atol=5e-5, **options)
    np.testing.assert_array_equal(run_node(op, inputs, **options)[0], y)
    if seed % 8 == 0:
        doubles = [None if array is None else array.astype(np.float64) for array in inputs]
        assert_close(run_node(op, doubles, **options), [y.astype(np.float64)], 1e-5, 5e-5)


@pytest.mark.parametrize(
    ("op", "x", "weights", "attributes"),
    [
        ("Conv", (1, 1100, 5, 5), (20, 1100, 1, 1), {}),
        ("Conv", (1, 700, 4, 4), (20, 700, 3, 3), {"strides": [2, 2], "pads": [1] * 4}),
        ("Conv", (1, 8, 12, 12), (4, 8, 9, 9), {"pads": [4] * 4}),
        ("Conv", (2, 3, 40, 40), (24, 3, 20, 20), {"strides": [20, 20]}),
        ("Conv", (2, 3, 33, 31), (24, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
        ("Conv", (1, 1, 2000), (18, 1, 700), {"strides": [160]}),
        ("Conv", (1, 24, 700), (24, 1, 5), {"group": 24, "pads": [2, 2]}),
        ("ConvTranspose", (1, 16, 9, 9), (16, 24, 2, 2), {"strides": [2, 2]}),
        ("ConvTranspose", (1, 400, 6), (400, 20, 16), {"strides": [8], "pads": [4, 4]}),
        ("ConvTranspose", (1, 8, 5, 4), (8, 3, 3, 3), {"strides": [2, 2], "output_shape": [10, 8]}),
    ],
)
def test_deep_and_long_windows(op, x, weights, attributes):
    rng = np.random.default_rng(0)
    inputs = [normal(rng, *x), filters(rng, *weights)]
    check_node(op, inputs, run_onnxruntime, constants=[1], threads=2, atol=5e-5, **attributes)


@pytest.mark.parametrize("tail", ["y = Relu(s)", "y = Sigmoid(s)", "y = Cast<to=11>(s)"])
@pytest.mark.parametrize(
    ("node", "weights"),
    [
        ("Conv(x, w, b)", (20, 20, 1, 1)),
        ("Conv<pads=[1,1,1,1]>(x, w, b)", (20, 20, 3, 3)),
        ("Conv<pads=[1,1,1,1], group=20>(x, w, b)", (20, 1, 3, 3)),
        ("ConvTranspose<pads=[1,1,1,1]>(x, w, b)", (20, 20, 3, 3)),
    ],
)
def test_residual_and_activation(node, weights, tail):
    rng = np.random.default_rng(1)
    model = text_model(
        f"g (float[2,20,13,15] x) => (y) {{ c = {node}\n s = Add(c, x)\n {tail} }}",
        w=filters(rng, *weights),
        b=normal(rng, 20),
    )
    check(model, {"x": normal(rng, 2, 20, 13, 15)}, rtol=1e-5, atol=5e-5, threads=2)


def test_same_padding_with_dilation():
    x = np.arange(1, 6, dtype=np.float32).reshape(1, 1, 5)
    [y] = run_node("Conv", [x, np.ones((1, 1, 3), "f")], auto_pad="SAME_UPPER", dilations=[2])
    assert y.ravel().tolist() == [4, 6, 9, 6, 8]


def test_half_precision():
    (x, weights, bias), attributes = random_case(2)
    inputs = [array.astype(np.float16) for array in (x, weights, bias)]
    [wide] = run_node("Conv", [array.astype(np.float32) for array in inputs], **attributes)
    check_node("Conv", inputs, expected=[wide.astype(np.float16)], constants=[1], **attributes)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_empty_tensors(op, dtype):
    bias = np.array([1, 2], dtype)
    [y] = run_node(op, [np.zeros((0, 2, 4), dtype), np.ones((2, 2, 1), dtype), bias])
    assert y.shape == (0, 2, 4)
    weights = np.ones((2, 0, 3) if op == "Conv" else (0, 2, 3), dtype)
    [y] = run_node(op, [np.zeros((1, 0, 4), dtype), weights, bias], pads=[1, 1])
    assert y.tolist() == [[[1] * 4, [2] * 4]]


@pytest.mark.parametrize(
    ("weights", "attributes", "message"),
    [
        ((4, 5, 3, 3), {}, "has 4 channels"),
        ((4, 4, 3), {}, "rank 4"),
        ((3, 2, 3, 3), {"group": 2}, "2 groups"),
        ((4, 4, 3, 3), {"group": 0}, "0 groups"),
        ((4, 4, 9, 9), {}, "does not fit"),
        ((4, 4, 3, 3), {"strides": [0, 1]}, "strides must be positive"),
        ((4, 4, 3, 3), {"pads": [-1, 0, 0, 0]}, "not negative"),
        ((4, 4, 3, 3), {"dilations": [2]}, "expected 2 dilations"),
        ((4, 4, 3, 3), {"kernel_shape": [2, 2]}, "kernel_shape"),
        ((4, 4, 3, 3), {"auto_pad": "SAME"}, "auto_pad"),
    ],
)
def test_bad_models_are_named(weights, attributes, message):
    with pytest.raises(sardonyx.errors.Fail, match=f"subject.*{message}"):
        run_node("Conv", [np.ones((1, 4, 5, 5), "f"), np.ones(weights, "f")], **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("Tanh", None), ("LeakyRelu", [0.1]), ("Clip", [-0.5, 1.0])],
)
def test_fused_conv(activation, parameters):
    rng = np.random.default_rng(2)
    inputs = [normal(rng, 1, 4, 6, 6), filters(rng, 5, 4, 3, 3), normal(rng, 5)]
    model, feeds = node_model(
        "FusedConv",
        [*inputs, normal(rng, 1, 5, 4, 4)],
        domain="com.microsoft",
        activation=activation,
        activation_params=parameters,
    )
    assert_close(run(model, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("inputs", "outputs", "taps"),
    [(64, 64, 1), (200, 115, 1), (41, 160, 3), (600, 96, 1), (256, 64, 3)],
)
def test_skipping_zeros_changes_no_bit(inputs, outputs, taps):
    rng = np.random.default_rng(3)
    x = np.maximum(normal(rng, 2, inputs, 9, 13) - 0.5, 0)
    x[0, 1, 2, 3] = np.nan
    operands = [x, np.round(9 * normal(rng, outputs, inputs, taps, taps)), normal(rng, outputs)]
    # Only constant weights are known to be finite, which skipping needs.
    expected = run_node("Conv", operands, pads=[taps // 2] * 4)
    options = {"constants": [1, 2], "pads": [taps // 2] * 4, "threads": 2}
    check_node("Conv", operands, expected=expected, rtol=0, atol=0, **options)


def test_zero_times_an_infinite_weight_is_nan():
    weights = np.ones((64, 64, 1), np.float32)
    weights[5, 9] = np.inf
    [y] = run_node("Conv", [np.zeros((1, 64, 50), np.float32), weights], constants=[1])
    assert np.isnan(y[0]).sum(axis=1).tolist() == [50 if row == 5 else 0 for row in range(64)]


@pytest.mark.parametrize("inputs", [40, 200, 600])
@pytest.mark.parametrize("tail", ["y = Relu(s)", "y = Mul(s, r)"])
def test_a_residual_may_give_its_memory(inputs, tail):
    rng = np.random.default_rng(4)
    body = f"a = Relu(x)\n r = Conv(a, w1)\n c = Conv(a, w2)\n s = Add(r, c)\n {tail}"
    weights = {name: filters(rng, 83, inputs, 1) for name in ("w1", "w2")}
    model = text_model(f"g (float[1,{inputs},50] x) => (y) {{ {body} }}", **weights)
    check(model, {"x": normal(rng, 1, inputs, 50)}, run_onnxruntime, threads=2)
