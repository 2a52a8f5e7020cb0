"""What is folded into a convolution, and what only looks as if it could be."""

import numpy as np
import pytest

from support import check, optimized_ops, run_onnxruntime, session, text_model

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 6, 6, 6)).astype(np.float32)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def checked(body, outputs="y", **constants):
    constants |= {"w": normal(6, 6, 3, 3) / 7, "b": normal(6)}
    model = text_model(f"g (float[2,6,6,6] x) => ({outputs}) {{ {body} }}", **constants)
    check(model, {"x": X}, run_onnxruntime)
    return model


def has_arithmetic(model):
    text = session(model).describe().lower()
    return any(word in text for word in ("mul", "add", "sub"))


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("operands", ["x, w", "x, w, b"])
def test_batch_norm_folds(op, operands):
    body = f"c = {op}({operands})\n y = BatchNormalization(c, s, t, m, v)"
    model = checked(body, s=normal(6), t=normal(6), m=normal(6), v=normal(6) ** 2 + 0.5)
    assert not has_arithmetic(model)


@pytest.mark.parametrize("op", ["Mul", "Add", "Sub"])
@pytest.mark.parametrize(
    ("amount", "folds"),
    [
        (normal(6, 1, 1), True),
        (np.float32(3), True),
        (normal(6), False),
        (normal(2, 6, 1, 1), False),
        (np.full((6, 1, 1), np.inf, "f"), False),
    ],
)
def test_only_finite_amounts_per_channel_fold(op, amount, folds):
    model = checked(f"c = Conv<pads=[1,1,1,1]>(x, w, b)\n y = {op}(c, a)", a=amount)
    assert has_arithmetic(model) != folds


def test_a_result_that_is_used_twice_stays():
    model = checked("c = Conv(x, w)\n y = Mul(c, a)", "y, c", a=normal(6, 1, 1))
    assert optimized_ops(model).count("Conv") == 1


@pytest.mark.parametrize(
    ("pad", "pads", "conv", "folds"),
    [
        ("Pad(x, p)", [0, 0, 1, 2, 0, 0, 3, 0], "<pads=[1,0,0,1]>", True),
        ("Pad(x, p, one)", [0, 0, 1, 1, 0, 0, 1, 1], "", False),
        ('Pad<mode="edge">(x, p)', [0, 0, 1, 1, 0, 0, 1, 1], "", False),
        ("Pad(x, p)", [0, 0, -1, 1, 0, 0, 1, 1], "<pads=[1,1,1,1]>", False),
        ("Pad(x, p)", [1, 0, 1, 1, 0, 0, 1, 1], "", False),
        ("Pad(x, p)", [0, 0, 1, 0, 0, 0, 0, 0], '<auto_pad="SAME_UPPER">', False),
    ],
)
def test_only_spatial_zeros_fold(pad, pads, conv, folds):
    model = checked(f"t = {pad}\n y = Conv{conv}(t, w)", p=pads, one=np.float32(1))
    assert ("Pad" not in optimized_ops(model)) == folds


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_and_pools_stay_channels_last(mode):
    body = f"""
        c = Conv(x, w)
        r = Resize<mode="{mode}">(c, "", s)
        p = AveragePool<kernel_shape=[2,2]>(r)
        y = Conv(p, w)"""
    assert optimized_ops(checked(body, s=np.float32([1, 1, 2, 3]))).count("Transpose") == 2
