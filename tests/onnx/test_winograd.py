"""Convolutions that are large enough for Winograd's algorithm, and the cases that must avoid it."""

import numpy as np
import pytest

from support import node_model, run, run_onnxruntime, text_model


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def operands(x, outputs, taps=(3, 3)):
    rng = np.random.default_rng(sum(x))
    shapes = [x, (outputs, x[1], *taps), (outputs,)]
    return [rng.standard_normal(shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(
    ("x", "outputs", "taps", "attributes"),
    [
        ((1, 64, 7, 7), 64, (3, 3), {"pads": [1] * 4}),
        ((4, 96, 2, 2), 64, (3, 3), {"pads": [1] * 4}),
        ((1, 136, 14, 14), 72, (3, 3), {"pads": [1] * 4}),
        ((3, 35, 31, 45), 61, (3, 3), {"pads": [0, 2, 3, 1]}),
        ((1, 64, 90, 84), 64, (3, 3), {}),
        ((1, 260, 7, 7), 40, (3, 3), {"pads": [1] * 4}),
        ((2, 64, 59, 60), 128, (3, 3), {"pads": [1, 0, 1, 1], "strides": [2, 2]}),
        ((2, 64, 700), 64, (3,), {"pads": [3, 3], "dilations": [3]}),
        ((1, 72, 901), 64, (5,), {"pads": [2, 1]}),
        ((1, 64, 999), 70, (7,), {"pads": [36, 36], "dilations": [12]}),
        ((1, 64, 17, 17), 64, (1, 7), {"pads": [0, 3, 0, 3]}),
        ((1, 64, 23, 30), 64, (3, 3), {"dilations": [2, 3], "pads": [2, 3, 2, 3]}),
    ],
)
@pytest.mark.parametrize("constants", [[], [1, 2]])
def test_accuracy_on_any_number_of_threads(x, outputs, taps, attributes, constants):
    model, feeds = node_model("Conv", operands(x, outputs, taps), constants=constants, **attributes)
    [y] = run(model, feeds)
    assert relative_error(y, run_onnxruntime(model, feeds)[0]) < 1e-5
    np.testing.assert_array_equal(run(model, feeds, threads=2)[0], y)


@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_non_finite_values_reach_only_their_windows(value, dilation):
    x, weights, bias = operands((1, 64, 24, 24), 68)
    x[0, 5, 9, 23] = value
    attributes = {"pads": [dilation] * 4, "dilations": [dilation] * 2}
    model, feeds = node_model("Conv", [x, weights * 8, bias], constants=[1, 2], **attributes)
    np.testing.assert_allclose(run(model, feeds)[0], run(model, feeds, False)[0], 1e-4, 2e-2)


@pytest.mark.parametrize("constants", [[], [1]])
def test_integer_filters_are_exact(constants):
    x, weights, _ = (np.round(2 * array) for array in operands((1, 64, 24, 24), 64))
    model, feeds = node_model("Conv", [x, weights], constants=constants)
    np.testing.assert_array_equal(run(model, feeds)[0], run_onnxruntime(model, feeds)[0])


@pytest.mark.parametrize(
    "tail",
    [
        "y = Floor(c)",
        "y = Equal(c, k)",
        "y = GreaterOrEqual(c, k)",
        "r = Relu(c)\n p = MaxPool<kernel_shape=[2,2]>(r)\n y = Cast<to=6>(p)",
    ],
)
def test_results_that_are_compared_or_truncated_are_exact(tail):
    x, weights, _ = (np.round(array) for array in operands((1, 64, 24, 24), 64))
    text = f"g (float[1,64,24,24] x) => (y) {{ c = Conv(x, w)\n {tail} }}"
    model = text_model(text, w=weights / 2, k=np.float32(3))
    np.testing.assert_array_equal(run(model, {"x": x})[0], run_onnxruntime(model, {"x": x})[0])


def test_other_results_are_not_held_to_exactness():
    x, weights, _ = operands((1, 64, 24, 24), 64)
    model = text_model("g (float[1,64,24,24] x) => (y) { c = Conv(x, w)\n y = Relu(c) }", w=weights)
    assert 0 < relative_error(run(model, {"x": x})[0], run(model, {"x": x}, False)[0]) < 1e-5
