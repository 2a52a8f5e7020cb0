"""Each rule on a graph that it must rewrite, and on a look-alike that it must leave."""

import numpy as np
import pytest

from sardonyx.errors import InvalidArgument
from support import check, optimized_ops, session, text_model

X = np.array([[-7.5, -3.0, -0.4, -0.0], [0.3, 1.0, 2.9, 11.0]], np.float32)
NUMBERS = {
    "zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "five": 5, "six": 6, "eight": 8,
    "root2": 2**0.5, "near_root2": 1.4, "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5,
    "quick": 1.702,
}  # fmt: skip
CONSTANTS = {name: np.float32(value) for name, value in NUMBERS.items()} | {
    "ones": np.ones((1, 1, 1), np.float32),
    "no_pads": np.zeros(4, np.int64),
    "shift": np.array([0, 1, 0, -1]),
    "first": np.array([0]),
    "last": np.array([-1]),
    "end": np.array([2**63 - 1]),
    "start": np.array([-(2**63)]),
}
GELU = "a = Div(x, {}) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"
GELU_TANH = (
    "a = Pow(x, {}) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, slope) e = Tanh(d) "
    "f = Add(e, one) g = Mul(x, half) y = Mul(g, f)"
)
RELU6 = "a = Add(x, three) b = Clip(a, zero, {}) c = Mul(x, b) y = Div(c, six)"


def checked(body):
    model = text_model(f"g (float[n,4] x) => (y) {{ {body} }}", **CONSTANTS)
    check(model, {"x": X})
    return model


@pytest.mark.parametrize(
    ("function", "matching", "look_alike"),
    [
        ("swish", "s = Sigmoid(x) y = Mul(s, x)", "t = Neg(x) s = Sigmoid(t) y = Mul(s, x)"),
        (
            "swish",
            "t = Mul(quick, x) s = Sigmoid(t) y = Mul(x, s)",
            "t = Mul(ones, x) s = Sigmoid(t) y = Mul(x, s)",
        ),
        ("swish", "s = Sigmoid(x) y = Mul(x, s)", "s = Sigmoid(x) t = Mul(x, s) y = Add(s, t)"),
        ("hard_swish", "s = HardSigmoid(x) y = Mul(x, s)", "s = HardSigmoid(x) y = Mul(s, s)"),
        ("hard_swish", RELU6.format("six"), RELU6.format("five")),
        ("gelu", GELU.format("root2"), GELU.format("near_root2")),
        ("gelu_tanh", GELU_TANH.format("three"), GELU_TANH.format("two")),
        ("clamp<0,6>", "a = Max(zero, x) y = Min(a, six)", "a = Max(zero, x) y = Min(a, x)"),
        ("mul", "y = Div(x, eight)", "y = Div(x, six)"),
        ("mul", "y = Pow(x, two)", "y = Pow(x, five)"),
    ],
)
def test_recognises(function, matching, look_alike):
    assert optimized_ops(checked(matching)) == ["Elementwise"]
    assert f"Elementwise{{{function}" in session(checked(matching)).describe()
    assert function not in session(checked(look_alike)).describe()


@pytest.mark.parametrize(
    ("nothing", "something"),
    [
        ("y = Mul(one, x)", "y = Mul(ones, x)"),
        ("y = Div(x, one)", "y = Add(x, zero)"),
        ("a = Cast<to=11>(x) y = Cast<to=1>(a)", "a = Cast<to=10>(x) y = Cast<to=1>(a)"),
        ("s = Shape(x) y = Reshape(x, s)", "y = Reshape(x, last)"),
        ("y = Slice(x, first, end, last)", "y = Slice(x, last, start, last, last)"),
        ("y = Pad(x, no_pads)", 'y = Pad<mode="edge">(x, shift)'),
        ("a = Transpose(x) y = Transpose(a)", "y = Transpose(x)"),
    ],
)
def test_removes_what_changes_nothing(nothing, something):
    assert optimized_ops(checked(nothing)) == []
    assert optimized_ops(text_model(f"g (float[n,4] x) => (y) {{ {something} }}", **CONSTANTS))


def test_an_expand_to_a_fed_shape_is_still_checked():
    model = text_model("g (float[2,4] x, int64[2] shape) => (y) { y = Expand(x, shape) }")
    with pytest.raises(InvalidArgument, match="do not broadcast"):
        session(model).run(None, {"x": X, "shape": np.array([3, 4])})


def test_equal_nodes_merge_but_random_ones_do_not():
    assert (
        optimized_ops(checked("a = Transpose(x) b = Transpose(x) y = Concat<axis=0>(a, b)")).count(
            "Transpose"
        )
        == 1
    )
    noise = """g (float[n,4] x) => (y) {
        a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b) }"""
    assert session(text_model(noise)).run(None, {"x": X})[0].any()
