"""The rules that absorb transposes into MatMul, and that recognise attention."""

import numpy as np
import pytest

from support import check, optimized_ops, text_model

rng = np.random.default_rng(0)
LOWEST = np.finfo(np.float32).min
NUMBERS = {"half": 0.5, "three": 3, "zero": 0, "lowest": LOWEST, "never": -np.inf}


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def attention(scores="s = Identity(p)", weights="w = Softmax(s)", outputs="y"):
    return text_model(
        f"""g (float[b,m,2,8] q, float[b,n,2,8] k, float[b,n,2,8] v,
               float[b,1,m,n] bias, bool[b,1,m,n] keep)
        => ({outputs}) {{
            qt = Transpose<perm=[0,2,1,3]>(q) kt = Transpose<perm=[0,2,3,1]>(k)
            vt = Transpose<perm=[0,2,1,3]>(v)
            qs = Mul(qt, half)
            p = MatMul(qs, kt) {scores} {weights}
            o = MatMul(w, vt)
            y = Transpose<perm=[0,2,1,3]>(o)
        }}""",
        **{name: np.float32(number) for name, number in NUMBERS.items()},
    )


def feeds(batch=2, mask=(2, 1, 30, 45)):
    keep = rng.random(mask) < 0.7
    keep[..., 25:] = False
    keep[0, 0, -1] = False
    q, k, v = normal(batch, 30, 2, 8), normal(batch, 45, 2, 8), normal(batch, 45, 2, 8)
    return {"q": q, "k": k, "v": v, "bias": normal(*mask), "keep": keep}


@pytest.mark.parametrize(
    "scores",
    [
        "s = Identity(p)",
        "a = Div(p, three) s = Add(bias, a)",
        "a = Where(keep, p, lowest) s = Add(a, bias)",
        "a = Sub(p, bias) s = Where(keep, never, a)",
        "a = Add(p, bias) c = Mul(a, three) s = Add(c, bias)",
        "a = Div(p, three) t = Tanh(a) c = Mul(t, three) s = Where(keep, c, never)",
    ],
)
@pytest.mark.parametrize(
    "weights", ["w = Softmax(s)", "u = Softmax(s) bad = IsNaN(u) w = Where(bad, zero, u)"]
)
def test_attention_is_recognised(scores, weights):
    model = attention(scores, weights)
    assert set(optimized_ops(model)) - {"Elementwise", "Map"} == {"Attention"}
    # Axes of one name may still differ, and broadcast either way.
    for given in [feeds(), feeds(batch=1), feeds(mask=(1, 1, 1, 45)), feeds(mask=(2, 1, 30, 1))]:
        check(model, given)


@pytest.mark.parametrize(
    "change",
    [
        {"weights": "w = Softmax<axis=2>(s)"},
        {"weights": "w = LogSoftmax(s)"},
        {"weights": "u = Softmax(s) bad = IsNaN(u) w = Where(bad, half, u)"},
        {"scores": "s = Mul(p, bias)"},
        {"scores": "s = Sub(bias, p)"},
        {"scores": "s = Div(three, p)"},
        {"outputs": "y, w"},
        {"outputs": "y, p"},
    ],
)
def test_look_alikes_stay(change):
    model = attention(**change)
    assert "Attention" not in optimized_ops(model)
    check(model, feeds(), rtol=1e-2, atol=1e-2)


def test_sizes_that_come_from_the_scores_do_not_keep_them():
    model = text_model(
        """g (float[b,m,4] q, float[b,4,n] k, float[n,6] v, float[b,1,n] bias) => (y) {
            p = MatMul(q, k) s = Add(p, bias) w = Softmax(s) o = MatMul(w, v)
            batch = Shape<end=2>(s) shape = Concat<axis=0>(batch, rest) y = Reshape(o, shape) }""",
        rest=[2, 3],
    )
    assert "Softmax" not in optimized_ops(model)
    check(
        model,
        {"q": normal(1, 9, 4), "k": normal(1, 4, 5), "v": normal(5, 6), "bias": normal(3, 1, 5)},
    )


def test_the_heads_of_a_query_may_be_broadcast():
    model = text_model(
        """g (float[1,h,9,4] q, float[1,h,4,5] k, float[1,h,5,6] v, float[h,1,5] bias) => (y) {
            p = MatMul(q, k) s = Add(p, bias) w = Softmax(s) y = MatMul(w, v) }"""
    )
    assert "Attention" in optimized_ops(model)
    for q, k, v, bias in [(1, 3, 1, 1), (1, 1, 3, 1), (1, 1, 1, 3), (3, 3, 3, 1)]:
        operands = normal(1, q, 9, 4), normal(1, k, 4, 5), normal(1, v, 5, 6), normal(bias, 1, 5)
        check(model, dict(zip(["q", "k", "v", "bias"], operands, strict=True)))


@pytest.mark.parametrize("leading", [(), (3,)])
def test_attention_of_lower_rank(leading):
    axes = "b," * len(leading)
    model = text_model(
        f"""g (float[{axes}m,4] q, float[{axes}4,n] k, float[{axes}n,6] v) => (y) {{
            s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v) }}"""
    )
    assert "Attention" in optimized_ops(model)
    check(
        model,
        {"q": normal(*leading, 9, 4), "k": normal(*leading, 4, 5), "v": normal(*leading, 5, 6)},
    )


@pytest.mark.parametrize(("axis", "shared"), [(2, True), (1, False)])
def test_repeated_heads_are_shared_only_if_consecutive(axis, shared):
    model = text_model(
        """g (float[1,6,5,4] q, float[1,2,7,4] x) => (y) {
            u = Unsqueeze(x, axes) e = Expand(u, repeats) k = Reshape(e, merged)
            kt = Transpose<perm=[0,1,3,2]>(k)
            s = MatMul(q, kt) w = Softmax(s) y = MatMul(w, k) }""",
        axes=[axis],
        repeats=[3 if i == axis else 1 for i in range(5)],
        merged=[1, 6, 7, 4],
    )
    assert ("Expand" not in optimized_ops(model)) == shared
    check(model, {"q": normal(1, 6, 5, 4), "x": normal(1, 2, 7, 4)})


@pytest.mark.parametrize(("permutation", "absorbed"), [("0,2,1", True), ("2,1,0", False)])
def test_transposed_factors(permutation, absorbed):
    model = text_model(
        f"g (float[3,3,3] x) => (y) {{ t = Transpose<perm=[{permutation}]>(x) y = MatMul(t, t) }}"
    )
    assert (optimized_ops(model) == ["MatMul"]) == absorbed
    check(model, {"x": normal(3, 3, 3)})


@pytest.mark.parametrize(("merged", "removed"), [([6, 4, 5], True), ([6, 5, 4], False)])
def test_transpose_between_reshapes(merged, removed):
    model = text_model(
        """g (float[2,3,4,5] x) => (y) {
            r = Reshape(x, merged) t = Transpose<perm=[0,2,1]>(r) y = Reshape(t, back) }""",
        merged=merged,
        back=[2, 3, 5, 4],
    )
    assert (optimized_ops(model) == ["Transpose"]) == removed
    check(model, {"x": normal(2, 3, 4, 5)})
