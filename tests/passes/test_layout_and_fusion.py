"""Shape arithmetic, the sinking of transposes, and elementwise fusion."""

import numpy as np
import pytest

from support import assert_close, check, optimized_ops, run, text_model

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def test_shape_chains_leave_one_node_for_the_bind():
    layer = (
        "s{i} = Shape(h{i}) n{i} = Gather(s{i}, first) t{i} = Concat<axis=0>(n{i}, rest) "
        "r{i} = Reshape(h{i}, t{i}) e{i} = Softmax(r{i}) h{j} = Flatten(e{i}) "
    )
    body = "".join(layer.format(i=i, j=i + 1) for i in range(3))
    model = text_model(f"g (float[n,6] h0) => (h3) {{ {body} }}", first=[0], rest=[2, 3])
    check(model, {"h0": normal(5, 6)})
    assert len(optimized_ops(model, at_bind=True)) == len(optimized_ops(model)) + 1


def test_axes_with_one_name_may_differ():
    model = text_model("g (float[n] a, float[n] b) => (y) { s = Shape(b) y = Expand(a, s) }")
    check(model, {"a": normal(1), "b": normal(4)})


@pytest.mark.parametrize(
    "between",
    [
        "b = Relu(a)",
        "b = Mul(a, per_channel)",
        "m = ReduceMean(a, spatial) g = Sigmoid(m) b = Mul(g, a)",
        "s = Slice(a, zero, two, one) b = Concat<axis=1>(s, a)",
        "b = Pad(a, pads)",
        "b = Softmax<axis=1>(a)",
        "u = Unsqueeze(a, two) e = Exp(u) b = Squeeze(e, two)",
    ],
)
def test_transposes_cancel_across(between):
    model = text_model(
        f"""g (float[n,h,w,3] x) => (y) {{
            a = Transpose<perm=[0,3,1,2]>(x) {between} y = Transpose<perm=[0,2,3,1]>(b) }}""",
        per_channel=normal(3, 1, 1), spatial=[2, 3], zero=[0], one=[1], two=[2],
        pads=[0, 1, 2, 0, 0, 0, 1, 3],
    )  # fmt: skip
    check(model, {"x": normal(2, 4, 5, 3)})
    assert "Transpose" not in optimized_ops(model)


@pytest.mark.parametrize(
    "after",
    ["y = Flatten(a)", "b = Transpose<perm=[2,0,1]>(x) y = Add(a, b)", "y = Softmax<axis=0>(a)"],
)
def test_transposes_stay_where_order_matters(after):
    model = text_model(f"g (float[3,3,3] x) => (y) {{ a = Transpose<perm=[1,2,0]>(x) {after} }}")
    check(model, {"x": normal(3, 3, 3)})
    assert "Transpose" in optimized_ops(model)


def test_a_channel_shuffle_stays_channels_last():
    model = text_model(
        """g (float[n,4,5,6] x) => (y) {
            a = Transpose<perm=[0,3,1,2]>(x) b = Reshape(a, split)
            c = Transpose<perm=[0,2,1,3,4]>(b) d = Reshape(c, joined)
            y = Transpose<perm=[0,2,3,1]>(d) }""",
        split=[0, 2, 3, 4, 5],
        joined=[-1, 6, 4, 5],
    )
    check(model, {"x": normal(2, 4, 5, 6)})
    assert optimized_ops(model).count("Transpose") == 1


@pytest.mark.parametrize(("shape", "transposes"), [([0, 6, -1], 0), ([0, -1, 5], 1)])
def test_only_neighbours_in_memory_merge_before_a_transpose(shape, transposes):
    model = text_model(
        """g (float[n,h,5,6] x) => (y) {
            a = Transpose<perm=[0,3,1,2]>(x) b = Reshape(a, shape)
            y = Transpose<perm=[0,2,1]>(b) }""",
        shape=shape,
    )
    check(model, {"x": normal(2, 4, 5, 6)})
    assert min(optimized_ops(model).count("Transpose"), 1) == transposes


def test_a_chain_becomes_an_epilogue():
    model = text_model(
        "g (float[n,8] x) => (y) { p = MatMul(x, w) q = Add(p, b) r = Tanh(q) y = Add(r, x) }",
        w=normal(8, 8),
        b=normal(8),
    )
    check(model, {"x": normal(13, 8)})
    assert optimized_ops(model) == ["MatMul"]


def test_an_epilogue_may_broadcast_its_product():
    model = text_model(
        "g (float[n,8] x, float[m,8] r) => (y) { p = MatMul(x, w) y = Add(p, r) }", w=normal(8, 8)
    )
    check(model, {"x": normal(1, 8), "r": normal(7, 8)})


def test_a_value_used_elsewhere_is_not_fused_away():
    model = text_model("g (float[n] x) => (a, y) { a = Exp(x) b = Neg(a) y = Sin(b) }")
    check(model, {"x": normal(70)})
    assert optimized_ops(model) == ["Elementwise", "Map"]


def test_a_buffer_is_not_overwritten_while_a_view_needs_it():
    model = text_model(
        """g (float[4,6] x) => (y) {
            a = Softmax(x) v = Reshape(a, flat) b = Exp(a) c = Softmax(b) d = Reshape(c, flat)
            y = Concat<axis=0>(v, d) }""",
        flat=[-1],
    )
    check(model, {"x": normal(4, 6)})


def test_half_floats_keep_the_rounding_that_decides_a_comparison():
    model = text_model("g (float16[1] a, float16[1] b) => (y) { s = Add(a, b) y = Equal(s, a) }")
    feeds = {"a": np.float16([2048]), "b": np.float16([0.25])}
    assert_close(run(model, feeds), [np.array([True])])
