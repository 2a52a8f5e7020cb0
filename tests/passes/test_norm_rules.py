"""Spelled-out norms and softmax become one step, and their look-alikes do not."""

import numpy as np
import pytest

from support import check, optimized_ops, text_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 6)).astype("f")
CONSTANTS = {
    "last": [-1],
    "first": [0],
    "one": np.float32(1),
    "two": np.float32(2),
    "eps": np.float32(1e-3),
    "row": RNG.normal(size=6).astype("f"),
    "other": RNG.normal(size=(1, 6)).astype("f"),
    "column": RNG.normal(size=(6, 1)).astype("f"),
}

LAYER = """m = ReduceMean(x, last) d = Sub(x, m) q = Pow(d, two) v = ReduceMean(q, last)
    e = Add(v, eps) s = Sqrt(e) n = Div(d, s) g = Mul(n, row) y = Add(g, other)"""
RMS = """q = Mul(x, x) v = ReduceMean(q, last) e = Add(eps, v) s = Sqrt(e) r = Div(one, s)
    n = Mul(x, r) y = Mul(row, n)"""
AFFINE = """m = ReduceMean(x, last) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, last)
    e = Add(v, eps) s = Sqrt(e) r = Reciprocal(s) f = Mul(r, row)
    a = Mul(x, f) b = Mul(m, f) c = Sub(other, b) y = Add(a, c)"""
SOFTMAX = "m = ReduceMax(x, first) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, first) y = Div(e, s)"
LOG_SOFTMAX = SOFTMAX.replace("y = Div(e, s)", "l = Log(s) y = Sub(d, l)")


def checked_ops(body):
    model = text_model(f"g (float[n,6] x) => (y) {{ {body} }}", **CONSTANTS)
    check(model, {"x": X})
    return optimized_ops(model)


@pytest.mark.parametrize("body", [LAYER, RMS, AFFINE])
def test_a_norm_is_one_step(body):
    assert checked_ops(body) == ["LayerNorm"]


@pytest.mark.parametrize("body", [SOFTMAX, LOG_SOFTMAX])
def test_a_softmax_is_one_step(body):
    assert checked_ops(body) == ["Softmax"]


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        (LAYER, "ReduceMean(q, last)", "ReduceMean(q, first)"),
        (LAYER, "ReduceMean(q, last)", "ReduceMean <keepdims = 0> (q, last)"),
        (LAYER, "Div(d, s)", "Div(x, s)"),
        (RMS, "ReduceMean", "ReduceSum"),
        (RMS, "Div(one, s)", "Div(two, s)"),
        (AFFINE, "Mul(r, row)", "Mul(r, column)"),
        (AFFINE, "Sub(other, b)", "Sub(b, other)"),
        (SOFTMAX, "ReduceSum(e, first)", "ReduceSum(e, last)"),
        (SOFTMAX, "ReduceMax", "ReduceMin"),
        (LOG_SOFTMAX, "Sub(d, l)", "Sub(x, l)"),
    ],
)
def test_a_look_alike_stays(body, old, new):
    assert not {"LayerNorm", "Softmax"} & set(checked_ops(body.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ReduceMean(x, last)", "ReduceMean(x, first)"),
        ("Mul(n, row)", "Mul(n, column)"),
        ("Add(g, other)", "Add(g, column)"),
        ("g = Mul(n, row) y = Add(g, other)", "g = Add(n, row) y = Mul(g, other)"),
    ],
)
def test_a_norm_absorbs_only_what_is_its_own(old, new):
    ops = checked_ops(LAYER.replace(old, new))
    assert "LayerNorm" in ops
    assert len(ops) > 1


@pytest.mark.parametrize(("back", "steps"), [([6, 6], 1), ([9, 4], 3)])
def test_the_reshapes_around_a_group_norm_cancel_only_if_they_restore_the_shape(back, steps):
    text = "g (float[6,6] x) => (y) { a = Reshape(x, there) b = Reshape(a, back) y = Neg(b) }"
    model = text_model(text, there=[2, 18], back=back)
    check(model, {"x": X})
    assert len(optimized_ops(model)) == steps
