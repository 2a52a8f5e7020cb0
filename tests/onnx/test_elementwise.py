"""Elementwise functions: their accuracy over the whole float range, dtypes, and broadcasting."""

import math

import numpy as np
import pytest

from support import assert_close, check, check_node, run, run_node, text_model

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 2, 88.7, 88.8, -87.3, -104, np.inf, -np.inf, np.nan]


def floats_of_every_size():
    patterns = (
        np.arange(0, 2**32, 2**17 + 12345, dtype=np.uint64).astype(np.uint32).view(np.float32)
    )
    near_one = 1 + np.linspace(-1e-3, 1e-3, 999)
    dense = [np.linspace(-110, 110, 9999), np.linspace(-6, 6, 19999), near_one, -near_one, SPECIAL]
    return np.concatenate([patterns[np.isfinite(patterns)], *dense]).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


erf = np.vectorize(math.erf)
FUNCTIONS = {
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
    "Erf": erf,
    "Sigmoid": sigmoid,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.round,
    "Sign": np.sign,
    "Relu": lambda x: np.maximum(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_accuracy_over_the_whole_range(op, dtype):
    x = floats_of_every_size().astype(dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    rtol, atol = (1e-6, 2e-38) if dtype == np.float32 else (1e-14, 1e-307)
    assert_close(run_node(op, [x], opset=29), [expected], rtol, atol)


GATES = [
    ("Gelu", {}, lambda x: 0.5 + 0.5 * erf(x / math.sqrt(2))),
    (
        "Gelu",
        {"approximate": "tanh"},
        lambda x: sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    ),
    ("Swish", {}, sigmoid),
    ("Swish", {"alpha": 1.5}, lambda x: sigmoid(1.5 * x)),
    ("HardSwish", {}, lambda x: np.clip(x / 6 + 0.5, 0, 1)),
]


@pytest.mark.parametrize(("op", "attributes", "gate"), GATES)
def test_gated_activations_are_accurate_beside_their_input(op, attributes, gate):
    x = floats_of_every_size()
    (y,) = run_node(op, [x], opset=24, **attributes)
    with np.errstate(all="ignore"):
        expected = x * gate(x.astype(np.float64))
    finite = np.isfinite(x)
    assert np.all(np.abs(y[finite] - expected[finite]) <= 1e-6 * np.abs(x[finite]) + 1e-38)
    np.testing.assert_array_equal(y[~finite], expected[~finite])


@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [
        ("Pow", {}, np.power),
        ("Mod", {}, np.mod),
        ("Mod", {"fmod": 1}, np.fmod),
        ("Min", {}, np.minimum),
        ("Max", {}, np.maximum),
    ],
)
def test_binary_functions_on_every_kind_of_pair(op, attributes, function):
    x = floats_of_every_size()[::97, None]
    x = np.concatenate([x, np.float32(SPECIAL)[:, None]])
    y = np.float32([*SPECIAL, *range(-9, 18), 0.1, -0.75, 1.7, 15.3, -12.2, 1e-30, 1e30, 3e-42])
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.float64), y.astype(np.float64)).astype(np.float32)
    assert_close(run_node(op, [x, y], opset=28, **attributes), [expected], 1.5e-6, 2e-38)


def test_whole_powers_of_whole_floats_are_exact():
    x, y = np.float32([[2], [-3], [7], [10]]), np.arange(8, dtype=np.float32)
    check_node(
        "Pow", [x, y], expected=[(x.astype(int) ** y.astype(int)).astype("f")], rtol=0, atol=0
    )


def extreme_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low, low + 1, high - 1, high, high // 3, *range(max(low, -9), 10), 31, 32, 63, 64]
    return np.array(values, dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_stay_exact(dtype):
    x = extreme_integers(dtype)
    a, b = x[:, None], x[x != 0]
    arithmetic = "Add", "Sub", "Mul", "Mod", "Min", "Max", "BitwiseAnd", "BitwiseOr", "BitwiseXor"
    for op in *arithmetic, "Equal", "Less", "GreaterOrEqual":
        check_node(op, [a, b])
    for direction in "LEFT", "RIGHT":
        check_node("BitShift", [a, x], direction=direction, opset=28)
    for op in "Abs", "Sign", "BitwiseNot":
        check_node(op, [x])
    check_node("Clip", [x, x[1], x[2]], constants=[1, 2])
    check_node("Clip", [x, None, x[4]])
    quotients = [
        [abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1) for q in b.tolist()]
        for p in x.tolist()
    ]
    wrapped = np.array([[q % 2**64 for q in row] for row in quotients], np.uint64).astype(dtype)
    check_node("Div", [a, b], expected=[wrapped])


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
@pytest.mark.parametrize("constants", [(), (0, 1)])
def test_integer_division_by_zero_names_the_node(op, dtype, constants):
    with pytest.raises(Exception, match=r"subject.*division by zero"):
        run_node(op, [np.ones(40, dtype), np.arange(-30, 10).astype(dtype)], constants=constants)


def test_mixed_powers_keep_their_precision():
    check_node("Pow", [np.int64([3, -1]), np.int32([39, 5])], expected=[np.int64([3**39, -1])])
    check_node("Pow", [np.float32([-1]), np.int64([2**24 + 1])], expected=[np.float32([-1])])
    check_node(
        "Pow", [np.int64([2**26 + 1]), np.float32([2])], expected=[np.int64([(2**26 + 1) ** 2])]
    )


def test_legacy_broadcasting_starts_at_the_axis():
    a, b = np.arange(24, dtype="f").reshape(2, 3, 4), np.float32([1, 2, 3])
    check_node("Sub", [a, b], expected=[a - b[:, None]], opset=6, broadcast=1, axis=1)
    check_node("PRelu", [-a, b], expected=[-a * b[:, None]], opset=6)
    with pytest.raises(Exception, match="does not fit"):
        run_node("Add", [a, a[0]], opset=6, broadcast=1, axis=2)


CHAIN = """g (float[{}] a, int64[{}] b, bool[{}] c) => (y) {{
    wide = Cast <to = 1> (b)
    sum = Add(a, wide)
    small = Less(sum, a)
    pick = Xor(small, c)
    square = Mul(sum, sum)
    y = Where(pick, square, a)
}}"""


@pytest.mark.parametrize("seed", range(60))
def test_a_chain_of_mixed_dtypes_under_any_broadcast(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 7, 8, 31, 33, 64, 130, 1500], rng.integers(1, 5))
    while shape.prod() > 200_000:
        shape[shape.argmax()] //= 5
    shapes = [
        np.where(rng.random(len(shape)) < 0.3, 1, shape)[rng.integers(0, 2) :] for _ in range(3)
    ]
    a, b, c = (np.asarray(rng.integers(-9, 9, own)) for own in shapes)
    model = text_model(CHAIN.format(*(",".join(map(str, own)) for own in shapes)).replace("[]", ""))
    feeds = {"a": a.astype("f"), "b": b, "c": np.asarray(c > 0)}
    expected = np.where((b < 0) ^ (c > 0), (a + b) ** 2, a).astype("f")
    check(model, feeds, expected=[expected], threads=2)


def test_padding_a_remainder_raises_no_division_error():
    model = text_model("g (int32[n] a, int32[n] b) => (y) { s = Add(a, b) y = Div(s, b) }")
    a = np.arange(1, 12, dtype=np.int32)
    assert_close(run(model, {"a": a, "b": a}), [np.full(11, 2, np.int32)])


def test_padding_pairs_no_elements_that_never_meet():
    model = text_model("g (int32[n,3] a, int32[3] b) => (y) { d = Sub(a, b) y = Div(d, d) }")
    b = np.int32([1, 2, 3])
    a = np.tile(np.int32([2, 3, 1]), (1001, 1))
    assert_close(run(model, {"a": a, "b": b}), [np.ones_like(a)])


def test_strings_compare_and_are_selected():
    a, b = np.array(["x", "", "yy"], object), np.array([["x"], [""]], object)
    check_node("Equal", [a, b], expected=[a == b])
    check_node("Where", [a == "x", a, b], expected=[np.where(a == "x", a, b)])
