"""QDQ graphs become integer products, and their look-alikes do not.

Scales are powers of two, so that the float graph is exact and every form gives the same bits.
"""

import numpy as np
import pytest

from support import check, optimized_ops, text_model

RNG = np.random.default_rng(0)
WEIGHTS = {
    "w": RNG.integers(-128, 128, (44, 44), np.int8),
    "k": RNG.integers(-128, 128, (44, 44, 3, 3), np.int8),
    "ws": np.float32(2.0) ** RNG.integers(-9, -6, 44).astype(np.float32),
    "bias": RNG.integers(-8, 8, 44).astype(np.float32) / 4,
    "rows": RNG.integers(-8, 8, (6, 1)).astype(np.float32),
    "s": np.float32(1 / 16),
    "t": np.float32(1 / 2),
    "minus": np.float32(-1 / 16),
    "six": np.float32(6),
    "nought": np.float32(0),
    "picks": np.int64([1, 0]),
}
DENSE = "a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, ws)  p = MatMul(a, b)"
CONV = """a = DequantizeLinear(x, s, z)  b = DequantizeLinear<axis=0>(k, ws)
          p = Conv<pads=[1,1,1,1]>(a, b, bias)"""
ADDED = "q = QuantizeLinear(p, t, z)  d = DequantizeLinear(q, t, z)"
PRODUCT, LAYOUT = ["IntegerProduct"], ["Transpose"]

# The graph, and its primitives or, for a near miss, one that must stay.
CASES = {
    "float result": (f"{DENSE} y = Add(p, bias)", PRODUCT),
    "requantized": (f"{DENSE} c = Add(p, bias) y = QuantizeLinear(c, t, z)", PRODUCT),
    "relu6": (f"{DENSE} c = Clip(p, nought, six) y = QuantizeLinear(c, s, z)", PRODUCT),
    "residual": (
        f"{CONV} {ADDED} e = Add(a, d) r = Relu(e) y = QuantizeLinear(r, t, z)",
        LAYOUT + PRODUCT + LAYOUT,
    ),
    "pool": (
        f"{CONV} {ADDED} m = MaxPool<kernel_shape=[2,2]>(d) y = QuantizeLinear(m, t, z)",
        [*LAYOUT, *PRODUCT, "Pool", *LAYOUT],
    ),
    "scaled sums": ("i = MatMulInteger(x, w, z) f = Cast<to=1>(i) y = Mul(f, ws)", PRODUCT),
    "moves": (
        """a = DequantizeLinear(x, s, z) g = Gather(a, picks) c = Concat<axis=0>(a, g)
           y = QuantizeLinear(c, s, z)""",
        ["Gather", "Concat"],
    ),
    "scale along the sum": (
        "a = DequantizeLinear(x, s, z) b = DequantizeLinear<axis=0>(w, ws) y = MatMul(a, b)",
        "MatMul",
    ),
    "input scaled by channel": (
        "a = DequantizeLinear<axis=-1>(x, ws) b = DequantizeLinear(w, ws) y = MatMul(a, b)",
        "MatMul",
    ),
    "bias by row": (f"{DENSE} c = Add(p, rows) y = QuantizeLinear(c, t, z)", "Quantize"),
    "scale by row": (
        """i = MatMulInteger(x, w, z) f = Cast<to=1>(i) g = Mul(f, rows)
           y = QuantizeLinear(g, six, z)""",
        "Quantize",
    ),
    "falling grid": (f"{DENSE} r = Relu(p) y = QuantizeLinear(r, minus, z)", "Quantize"),
    "broadcast addend": (
        f"""{DENSE} {ADDED} g = Gather<axis=2>(a, one) e = Add(d, g) y = QuantizeLinear(e, t, z)""",
        "Quantize",
    ),
    "another grid": ("a = DequantizeLinear(x, s, z) y = QuantizeLinear(a, t, z)", ["ByteMap"]),
    "activation": (
        """a = DequantizeLinear(x, s, z) b = Softsign(a) c = QuantizeLinear(b, s, z)
           d = DequantizeLinear(c, s, z) e = Mul(a, d) y = QuantizeLinear(e, s, z)""",
        ["ByteMap"],
    ),
    "activation by channel": (
        "a = DequantizeLinear(x, s, z) b = Add(a, bias) y = QuantizeLinear(b, s, z)",
        "Quantize",
    ),
    "function of two tensors": (
        """a = DequantizeLinear(x, s, z) g = Gather(a, picks) b = Mul(a, g)
           y = QuantizeLinear(b, t, z)""",
        "Quantize",
    ),
    "pool on a falling grid": (
        "a = DequantizeLinear(x, minus, z) y = MaxPool<kernel_shape=[2,2]>(a)",
        "Pool",
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(131), np.int8(-5)], ids=repr)
def test_rules(name, zero):
    body, expected = CASES[name]
    text = f"g ({zero.dtype}[2,44,6,44] x) => (y) {{ {body} }}"
    model = text_model(text, z=zero, one=np.int64([1]), **WEIGHTS)
    x = np.random.default_rng(1).integers(0, 256, (2, 44, 6, 44)).astype(zero.dtype)
    check(model, {"x": x}, rtol=0, atol=0, threads=2)
    if isinstance(expected, str):
        assert expected in optimized_ops(model)
    else:
        assert optimized_ops(model) == expected
