"""The Gradient operator of the training domain."""

import numpy as np
import pytest

from sardonyx import errors
from support import check, session, text_model

X, W, AT = np.random.default_rng(0).random((3, 2, 2), np.float32)


def model(nodes, shape="2,2"):
    return text_model(
        f"""<ir_version: 10, opset_import: ["": 18, "ai.onnx.preview.training": 1]>
        g (float[{shape}] x, float[2,2] at) => (a, b) {{
            h = Mul(x, w)
            y = Mul(h, h)
            {nodes.replace("Gradient", "ai.onnx.preview.training.Gradient")}
        }}""",
        w=W,
    )


@pytest.mark.parametrize("shape", ["2,2", "n,m", ""])
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ('a, b = Gradient<xs=["x", "w"], y="y">(x, w)', [2 * X * W * W, 2 * X * X * W]),
        ('a, b = Gradient<xs=["x", "w"], y="y">(at, at)', [2 * AT**3] * 2),
        ('a, b = Gradient<xs=["h", "at"], y="y">(at, x)', [2 * AT, 0 * X]),
        (
            'a = Gradient<xs=["x"], y="y">(x) b = Gradient<xs=["x"], zs=["at"], y="a">(x, at)',
            [2 * X * W * W, 2 * W * W],
        ),
    ],
    ids=["weights", "elsewhere", "inner and unused", "second order"],
)
def test_gradients(nodes, expected, shape):
    check(model(nodes, shape), {"x": X, "at": AT}, expected=expected)


@pytest.mark.parametrize("y", ["ghost", "a"])
def test_y_must_be_computed_before(y):
    with pytest.raises(errors.Fail, match="Gradient"):
        session(model(f'a, b = Gradient<xs=["x", "w"], y="{y}">(x, w)'))
