"""Softmax, the norms and the losses."""

import numpy as np
import pytest

from support import check, check_node, run_node, run_onnxruntime, session, text_model

LENGTHS = [1, 2, 3, 4, 7, 8, 9, 17, 33, 100, 257, 9001]


def normal(*shape, dtype="f"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def standardize(x, axes, epsilon=1e-5):
    x = x.astype("d")
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_softmax_on_each_axis(length, dtype):
    x = normal(3, 5, length, dtype=dtype) * 20
    for axis in 0, 2:
        for values in x, x.T.copy():
            logs = values.astype("d") - np.logaddexp.reduce(values.astype("d"), axis, keepdims=True)
            check_node(
                "Softmax", [values], expected=[np.exp(logs).astype(dtype)], axis=axis, threads=2
            )
            check_node("LogSoftmax", [values], expected=[logs.astype(dtype)], axis=axis, threads=2)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_masked_and_broken_rows(axis):
    x = np.zeros((4, 11), "f")
    x[0, 1:], x[1], x[2, 9], x[3, 0] = -np.inf, -np.inf, np.nan, np.inf
    expected = np.full_like(x, np.nan)
    expected[0] = np.eye(11)[0]
    x, expected = (np.moveaxis(value, 1, axis).copy() for value in (x, expected))
    check_node("Softmax", [x], expected=[expected], axis=axis, rtol=0, atol=0)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_old_opsets_flatten_from_the_axis(op):
    check_node(op, [normal(2, 3, 4)], run_onnxruntime, opset=11, axis=1, dynamic=True)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("mean", [0, 3, 1000])
def test_layer_norm(length, mean):
    x, scale, bias = normal(37, length) + mean, normal(length), normal(length)[::-1].copy()
    expected = (standardize(x, 1) * scale + bias).astype("f")
    # The mean itself is rounded to a float.
    slack = 1e-5 + 2e-7 * mean * np.abs(scale).max() / np.sqrt(x.var(1).min() + 1e-5)
    check_node("LayerNormalization", [x, scale, bias], expected=[expected], atol=slack, threads=2)
    check_node("RMSNormalization", [x, scale], threads=2)


@pytest.mark.parametrize("dtype", ["e", "f", "d"])
@pytest.mark.parametrize("scale_shape", [(3, 4), (4,), (2, 1, 4), ()])
def test_layer_norm_over_two_axes_with_a_broadcast_scale(dtype, scale_shape):
    x, scale = normal(2, 3, 4, dtype=dtype), np.asarray(normal(1, *scale_shape, dtype=dtype)[0])
    expected = (standardize(x, (1, 2), np.float32(1e-5)) * scale).astype(dtype)
    check_node("LayerNormalization", [x, scale], expected=[expected], axis=1, dynamic=True)


@pytest.mark.parametrize("shape", [(2, 6, 5), (1, 12, 9, 7), (3, 6, 2, 3, 4)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_channel_norms(shape, dynamic):
    x, scale = normal(*shape) + 2, normal(shape[1])
    column = scale.reshape(-1, *[1] * (x.ndim - 2))
    grouped = standardize(x.reshape(shape[0], 3, -1), 2).reshape(shape)
    inputs = [x, scale, scale]
    check_node(
        "GroupNormalization",
        inputs,
        expected=[(grouped * column + column).astype("f")],
        num_groups=3,
        dynamic=dynamic,
    )
    check_node(
        "GroupNormalization", [x, scale[:3], scale[:3]], num_groups=3, opset=18, dynamic=dynamic
    )
    check_node("InstanceNormalization", inputs, dynamic=dynamic)
    check_node("BatchNormalization", [*inputs, scale, scale**2 + 1], dynamic=dynamic)
    check_node(
        "BatchNormalization",
        [*inputs, scale, scale**2],
        training_mode=1,
        outputs=3,
        dynamic=dynamic,
    )
    check_node("LRN", [x], size=4, alpha=0.5, beta=0.6, dynamic=dynamic)
    check_node("LpNormalization", [x], axis=1, p=1, dynamic=dynamic)


@pytest.mark.parametrize(
    "norm",
    [
        "n = InstanceNormalization(c, s, s)",
        "n = GroupNormalization <num_groups = 4> (c, s, s)",
        """r = Reshape(c, groups) i = InstanceNormalization(r, g, g)
           shape = Shape(c) n = Reshape(i, shape)""",
    ],
)
def test_a_norm_between_convolutions_adds_no_transposes(norm):
    def model(middle):
        text = (
            f"g (float[1,8,h,w] x) => (y) {{ c = Conv(x, k) {middle} a = Relu(n) y = Conv(a, k) }}"
        )
        return text_model(text, k=normal(8, 8, 1, 1), s=normal(8), g=normal(4), groups=[0, 4, -1])

    def big_transposes(graph):
        lines = session(graph).describe().splitlines()
        return sum("Transpose" in line and "h,w" in line for line in lines)

    check(model(norm), {"x": normal(1, 8, 5, 6)}, atol=1e-4)
    assert big_transposes(model(norm)) == big_transposes(model("n = Identity(c)"))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("GroupNormalization", [(1, 6, 2), (6,), (6,)], {"num_groups": 4}, "do not form 4 groups"),
        ("GroupNormalization", [(1, 6, 2), (6,), (6,)], {"num_groups": 0}, "do not form 0 groups"),
        ("InstanceNormalization", [(1, 6, 2), (5,), (6,)], {}, "must fit the channels"),
        ("BatchNormalization", [(1, 6, 2), (6,), (6,), (2,), (6,)], {}, "each channel"),
        ("LRN", [(1, 6, 2)], {"size": 0}, "must be positive"),
        ("Softmax", [(2, 2)], {"axis": 2}, "axis"),
    ],
)
def test_bad_arguments(op, inputs, attributes, message):
    with pytest.raises(Exception, match=f"subject.*{message}"):
        run_node(op, [normal(*shape) for shape in inputs], **attributes)


def test_an_ignored_label_hides_an_infinite_score():
    scores = np.float32([[-np.inf, 0], [-1, -2]])
    check_node(
        "NegativeLogLikelihoodLoss",
        [scores, [-100, 1]],
        expected=[np.float32(2)],
        ignore_index=-100,
    )


def test_a_label_out_of_range_is_an_error():
    with pytest.raises(Exception, match="subject"):
        run_node("SoftmaxCrossEntropyLoss", [normal(2, 3), [0, 3]])
