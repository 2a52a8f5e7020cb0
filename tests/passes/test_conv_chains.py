"""Convolutions that run depth-first, against the same ones run layer by layer."""

import numpy as np
import pytest

from support import assert_close, optimized_ops, run, session, text_model

ACTIVATIONS = ["{y} = Relu({x})", "{y} = HardSwish({x})", "{y} = Identity({x})"]


def filters(rng, *shape):
    return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def compare(model, x):
    [y, *others] = outputs = run(model, {"x": x})
    assert_close(outputs, run(model, {"x": x}, optimize=False), atol=5e-5)
    assert_close(run(model, {"x": x}, threads=2), [y, *others], 0, 0)


@pytest.mark.parametrize("seed", range(60))
def test_random_blocks(seed):
    rng = np.random.default_rng(seed)
    narrow, wide = int(rng.choice([3, 12])), int(rng.choice([5, 16, 43, 200]))
    stem = 3 if narrow == 3 else 1
    taps, stride, dilation = (
        int(rng.choice(c)) for c in ([1, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2])
    )
    pools = seed % 4 == 3
    pads = rng.integers(0, taps + (not pools), 4).tolist()
    window = f"kernel_shape={[taps] * 2}, strides={[stride] * 2}, pads={pads}"
    window += f", dilations={[dilation] * 2}"
    middle = f"MaxPool<{window}>(b)" if pools else f"Conv<group={wide}, {window}>(b, w2, b2)"
    tail = [
        "y = Conv(d, w3)",
        "m = GlobalAveragePool(d)\n y = Mul(d, m)",
        "y = Identity(d)",
    ][seed % 3]
    activation = str(rng.choice(ACTIVATIONS))
    model = text_model(
        f"""g (float[n,{narrow},h,w] x) => (y) {{
            a = Conv<pads={[stem // 2] * 4}>(x, w1, b1)
            {activation.format(x="a", y="b")}
            c = {middle}
            {activation.format(x="c", y="d")}
            {tail}
        }}""",
        w1=filters(rng, wide, narrow, stem, stem),
        b1=filters(rng, wide),
        w2=filters(rng, wide, 1, taps, taps),
        b2=filters(rng, wide),
        w3=filters(rng, 20, wide, 1, 1),
    )
    assert "ConvChain" in optimized_ops(model)
    for sizes in (rng.integers(9, 14, 2), rng.integers(9, 70, 2)):
        compare(model, rng.standard_normal((rng.integers(1, 4), narrow, *sizes)).astype("f"))


def residual_block(outputs):
    rng = np.random.default_rng(0)
    return text_model(
        f"""g (float[n,8,30,30] x) => ({outputs}) {{
            a = Conv(x, w1)
            b = Conv<group=48, pads=[1,1,1,1]>(a, w2)
            c = Conv(b, w3)
            y = Add(c, x)
        }}""",
        w1=filters(rng, 48, 8, 1, 1),
        w2=filters(rng, 48, 1, 3, 3),
        w3=filters(rng, 8, 48, 1, 1),
    )


@pytest.mark.parametrize(("outputs", "convs"), [("y", 0), ("y, a", 1), ("y, b", 1), ("y, a, b", 3)])
def test_results_that_others_read_end_a_chain(outputs, convs):
    model = residual_block(outputs)
    assert optimized_ops(model).count("Conv") == convs
    compare(model, np.random.default_rng(1).standard_normal((2, 8, 30, 30)).astype("f"))


def test_an_empty_batch():
    [y] = session(residual_block("y")).run(None, {"x": np.zeros((0, 8, 30, 30), "f")})
    assert y.shape == (0, 8, 30, 30)


@pytest.mark.parametrize(
    ("gates", "channels", "outputs", "fuses"),
    [
        ("m = GlobalAveragePool(wide)", 24, 20, True),
        ("m = GlobalAveragePool(wide)", 600, 3, True),
        ("m = GlobalAveragePool(wide)", 24, 80, False),
        ("m = ReduceMean(wide, axes)", 24, 20, False),
    ],
)
def test_squeeze_excite_gates_go_into_few_weights(gates, channels, outputs, fuses):
    rng = np.random.default_rng(2)
    model = text_model(
        f"""g (float[n,3,h,w] x) => (y) {{
            wide = Conv(x, w1)
            {gates}
            s = Sigmoid(m)
            scaled = Mul(s, wide)
            y = Conv(scaled, w2)
        }}""",
        w1=filters(rng, channels, 3, 1, 1),
        w2=filters(rng, outputs, channels, 1, 1),
        axes=[1],
    )
    assert ("gated" in session(model).describe()) == fuses
    compare(model, rng.standard_normal((3, 3, 13, 17)).astype("f"))
