"""Rotary embeddings in one pass, against the same ones step by step."""

import numpy as np
import pytest

from support import assert_close, node_model, optimized_ops, run, text_model


def check_fusion(model, feeds, fused):
    assert ("RotatePairs" in optimized_ops(model)) == fused
    assert_close(run(model, feeds, threads=2), run(model, feeds, optimize=False), 0, 0)


def floats(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("size", "turned"), [(4, 4), (64, 64), (42, 42), (80, 20)])
def test_the_operator(size, turned, packed, interleaved):
    angles = (2, 67, turned // 2)
    inputs = floats((2, 67, 3 * size) if packed else (2, 3, 67, size), angles, angles)
    options = {"num_heads": 3, "interleaved": interleaved, "rotary_embedding_dim": turned}
    check_fusion(*node_model("RotaryEmbedding", inputs, opset=23, **options), fused=True)


def test_the_operator_after_a_transpose():
    model = text_model(
        """g (float[n,m,3,16] x, float[n,m,8] c, float[n,m,8] s) => (y) {
            t = Transpose<perm=[0,2,1,3]>(x)
            y = RotaryEmbedding(t, c, s)
        }""",
        opset=23,
    )
    x, c, s = floats((2, 5, 3, 16), (2, 5, 8), (2, 5, 8))
    check_fusion(model, {"x": x, "c": c, "s": s}, fused=True)


@pytest.mark.parametrize(
    ("change", "fused"),
    [
        ({}, True),
        ({"length": 1}, True),
        ({"cut": [8]}, False),
        ({"axis": 2, "cut": [2]}, False),
        ({"order": "b, minus"}, False),
        ({"negated": "a", "order": "minus, b"}, False),
        ({"width": 1}, False),
    ],
)
def test_spelled_out_halves(change, fused):
    o = {
        "cut": [10],
        "axis": 3,
        "negated": "b",
        "order": "minus, a",
        "width": 20,
        "length": 4,
    } | change
    model = text_model(
        f"""g (float[n,3,m,20] x, float[k,{o["width"]}] c, float[k,{o["width"]}] s) => (y) {{
            a = Slice(x, zero, cut, axes)
            b = Slice(x, cut, end, axes)
            minus = Neg({o["negated"]})
            partners = Concat<axis={o["axis"]}>({o["order"]})
            own = Mul(x, c)
            other = Mul(partners, s)
            y = Add(own, other)
        }}""",
        zero=[0],
        cut=o["cut"],
        end=[2**63 - 1],
        axes=[o["axis"]],
    )
    x, c, s = floats((2, 3, o["length"], 20), (4, o["width"]), (4, o["width"]))
    check_fusion(model, {"x": x, "c": c, "s": s}, fused)


@pytest.mark.parametrize(
    ("shape", "axis", "fused"),
    [([3, 2, 9], 1, True), ([3, 9, 2], 2, True), ([3, 4, 9], 1, False), ([2, 2, 2], 0, False)],
)
def test_a_reversed_axis(shape, axis, fused):
    model = text_model(
        f"""g (float{shape} x, float{shape[1:]} c) => (y) {{
            partners = Slice(x, last, end, axes, last)
            own = Mul(x, c)
            other = Mul(partners, c)
            y = Add(own, other)
        }}""",
        last=[-1],
        end=[-99],
        axes=[axis],
    )
    x, c = floats(shape, shape[1:])
    check_fusion(model, {"x": x, "c": c}, fused)
