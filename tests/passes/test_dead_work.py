"""Rows that cannot reach an output are left out, and all others keep their values."""

import numpy as np
import pytest

from support import check, optimized_ops, session, text_model

WIDTH = 8
LOWEST = np.finfo(np.float32).min
RANDOM = np.random.default_rng(0)
WEIGHTS = {name: RANDOM.standard_normal((WIDTH, WIDTH)).astype(np.float32) / 3 for name in "qkvof"}
CONSTANTS = {f"w{name}": value for name, value in WEIGHTS.items()} | {
    "gain": np.ones(WIDTH, np.float32),
    "one": np.float32(1),
    "heads": [0, 0, 2, 4],
    "merged": [0, 0, WIDTH],
    "middle": [1, 2],
    "at1": [1],
    "at2": [2],
    "minus2": [-2],
    "end": [2**63 - 1],
    "first": np.int64(0),
    "final": np.int64(-1),
}
LAYER = """
    q{i} = MatMul(h{i}, wq) k{i} = MatMul(h{i}, wk) v{i} = MatMul(h{i}, wv)
    qh{i} = Reshape(q{i}, heads) kh{i} = Reshape(k{i}, heads) vh{i} = Reshape(v{i}, heads)
    qt{i} = Transpose<perm=[0,2,1,3]>(qh{i}) kt{i} = Transpose<perm=[0,2,3,1]>(kh{i})
    vt{i} = Transpose<perm=[0,2,1,3]>(vh{i})
    s{i} = MatMul(qt{i}, kt{i}) m{i} = Add(s{i}, bias) p{i} = Softmax(m{i})
    c{i} = MatMul(p{i}, vt{i})
    ct{i} = Transpose<perm=[0,2,1,3]>(c{i}) shape{i} = Shape(h{i}) cm{i} = Reshape(ct{i}, shape{i})
    o{i} = MatMul(cm{i}, wo) r{i} = Add(o{i}, h{i}) n{i} = LayerNormalization(r{i}, gain)
    f{i} = MatMul(n{i}, wf) t{i} = Tanh(f{i}) h{j} = Add(t{i}, n{i})
"""
HEADS = {
    "first token": "y = Gather<axis=1>(h2, first)",
    "last token": "y = Gather<axis=1>(h2, final)",
    "last two tokens": "y = Slice(h2, minus2, end, at1)",
    "masked sum": "u = Unsqueeze(mask, at2) kept = Mul(h2, u) y = ReduceSum(kept, at1)",
}
MASKS = {
    "right padding": [[1, 1, 1, 0, 0, 0], [1, 1, 1, 1, 1, 0], [1, 0, 0, 0, 0, 0]],
    "left padding": [[0, 0, 0, 1, 1, 1], [0, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 1]],
    "holes": [[1, 0, 1, 0, 0, 1], [0, 1, 0, 1, 0, 0], [1, 1, 0, 0, 1, 1]],
    "an all-zero row": [[1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0]],
    "no padding": [[1] * 6] * 3,
    "one mask for all": [[1, 1, 1, 0, 0, 0]],
}


def encoder(head, shut=LOWEST, layer=LAYER):
    layers = "".join(layer.format(i=i, j=i + 1) for i in range(2))
    return text_model(
        f"""g (float[b,s,{WIDTH}] h0, float[b,s] mask) => (y) {{
            wide = Unsqueeze(mask, middle) off = Sub(one, wide) bias = Mul(off, shut)
            {layers} {head} }}""",
        shut=np.float32(shut),
        **CONSTANTS,
    )


def feeds(mask):
    hidden = np.random.default_rng(1).standard_normal((3, 6, WIDTH)).astype(np.float32)
    return {"h0": hidden, "mask": np.array(mask, np.float32)}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("head", HEADS)
def test_padded_rows_are_skipped(head, mask):
    model = encoder(HEADS[head])
    assert optimized_ops(model).count("PackedAttention") == 2
    check(model, feeds(MASKS[mask]), rtol=1e-4)


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_may_broadcast_the_batch(mask):
    model = encoder(HEADS["masked sum"], layer=LAYER.replace("shape{i})", "merged)"))
    assert "PackedAttention" in optimized_ops(model)
    given = feeds(MASKS[mask])
    check(model, given, rtol=1e-4)
    check(model, given | {"h0": given["h0"][:1]}, rtol=1e-4)


@pytest.mark.parametrize("head", ["y = Identity(h2)", "y = ReduceSum(h2, at1)"])
def test_outputs_that_show_padded_rows_keep_them(head):
    model = encoder(head)
    assert "PackRows" not in optimized_ops(model)
    check(model, feeds(MASKS["right padding"]), rtol=1e-4)


@pytest.mark.parametrize("extra_batch", [3, 1])
def test_axes_of_one_name_are_assumed_equal_but_may_still_broadcast(extra_batch):
    layers = LAYER.format(i=0, j=1) + "h2 = Add(h1, extra) " + LAYER.format(i=2, j=3)
    layers = layers.replace("= Shape(h2)", "= Shape(h0)").replace(", heads)", ", by_mask)")
    model = text_model(
        f"""g (float[b,s,{WIDTH}] h0, float[b,s] mask, float[b,s,{WIDTH}] extra) => (y) {{
            wide = Unsqueeze(mask, middle) off = Sub(one, wide) bias = Mul(off, shut)
            sizes = Shape(mask) by_mask = Concat<axis=0>(sizes, head_sizes)
            {layers} y = Gather<axis=1>(h3, first) }}""",
        shut=LOWEST,
        head_sizes=[2, 4],
        **CONSTANTS,
    )
    assert optimized_ops(model).count("PackedAttention") == 2
    inputs = feeds(MASKS["holes"])
    check(model, inputs | {"extra": inputs["h0"][-extra_batch:] / 2}, rtol=1e-4)


def test_a_mask_that_only_dampens_drops_nothing():
    check(encoder(HEADS["first token"], shut=-2), feeds(MASKS["right padding"]), rtol=1e-4)


def products(body):
    """The result types of the matrix products, after checking the values."""
    model = text_model(
        f"g (float[b,s,{WIDTH}] x) => (y) {{ p = MatMul(x, wf) {body} }}", **CONSTANTS
    )
    check(model, {"x": feeds([[1]])["h0"]})
    return [
        line.split()[1] for line in session(model).describe().splitlines() if "= MatMul" in line
    ]


def test_a_selection_moves_above_row_wise_nodes():
    body = "r = Add(p, x) n = LayerNormalization(r, gain) y = Gather<axis=1>(n, final)"
    assert products(body) == [f"float[b,1,{WIDTH}]"]


@pytest.mark.parametrize(
    "body",
    [
        "n = Softmax<axis=1>(p) y = Gather<axis=1>(n, first)",
        "a = Gather<axis=1>(p, first) z = Gather<axis=1>(p, final) y = Add(a, z)",
        "m = ReduceMax(p, at1) n = Sub(p, m) y = Gather<axis=1>(n, first)",
    ],
)
def test_a_selection_stays_below_what_mixes_rows(body):
    assert products(body) == [f"float[b,s,{WIDTH}]"]
