"""Each gradient rule against finite differences in double, and float32 against double."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from sardonyx.training import Trainer
from support import run, text_model

A, B = (2, 3), (3,)
IMAGE = (2, 4, 7, 6)


def case(body, constants=None, **shapes):
    """`body` makes y from weights of these shapes, whose elements lie between 0.2 and 0.9."""
    return pytest.param(body, shapes, constants or {}, id=body[:70])


def unary(*ops):
    return [case(f"c = Sub(a, half) y = {op}(c)", {"half": 0.55}, a=A) for op in ops]


def conv(attributes, w, op="Conv", a=IMAGE):
    return case(f"y = {op}{attributes}(a, w)", a=a, w=w)


def recurrent(op, gates, attributes="", more="", **shapes):
    outputs = "s, h, c" if op == "LSTM" else "s, h"
    last = "c" if op == "LSTM" else "h"
    return case(
        f"""{outputs} = {op}<hidden_size=3, direction="bidirectional"{attributes}>(a, w, r, b{more})
        t = Add(s, h) y = Add(t, {last})""",
        {"lengths": np.int32([2, 4])},
        a=(4, 2, 2), w=(2, 3 * gates, 2), r=(2, 3 * gates, 3), b=(2, 6 * gates), **shapes,
    )  # fmt: skip


CASES = [
    *unary("Neg", "Abs", "Exp", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh"),
    *unary("Tanh", "Asinh", "Atanh", "Erf", "Sigmoid", "Softplus", "Relu", "LeakyRelu", "Elu"),
    *unary("HardSigmoid<alpha=3.0>", "HardSwish", "Gelu", 'Gelu<approximate="tanh">', "Mish"),
    *unary("Selu", "Softsign", "Softmax<axis=0>", "LogSoftmax", "Transpose", "Flatten<axis=0>"),
    *[case(f"y = {op}(a)", a=A) for op in ["Sqrt", "Log", "Reciprocal", "LpNormalization"]],
    *[case(f"y = {op}(a, b)", a=A, b=B) for op in ["Add", "Sub", "Mul", "Div", "Pow"]],
    *[case(f"y = {op}(a, b)", a=A, b=B) for op in ["Min", "Max"]],
    *[
        case(f"y = Reduce{op}(a, axes)", {"axes": [0, 2]}, a=(2, 3, 2))
        for op in ["Sum", "Mean", "Prod", "Min", "Max", "L2", "LogSumExp"]
    ],
    case("c = Add(a, one) y = Acosh(c)", {"one": 1.0}, a=A),
    case("s = Sigmoid(a) y = Mul(a, s)", a=A),
    case("y = Mod<fmod=1>(a, b)", a=A, b=B),
    case("y = Clip(a, low, high)", {"low": 0.4, "high": 0.7}, a=A),
    case("y = Where(c, a, b)", {"c": [True, False, True]}, a=A, b=(2, 1)),
    case("z = Mul(a, zeros) y = ReduceProd(z, axes)", {"zeros": [1.0, 0, 1], "axes": [1]}, a=A),
    case("y = CumSum(a, axis)", {"axis": 1}, a=A),
    case("y = CumSum<exclusive=1, reverse=1>(a, axis)", {"axis": 0}, a=A),
    case("y = Expand(a, shape)", {"shape": [4, 2, 3]}, a=(2, 1)),
    case("y = Tile(a, times)", {"times": [2, 3]}, a=A),
    case("y = Concat<axis=1>(a, b, a)", a=A, b=(2, 1)),
    case("p, q = Split<num_outputs=2, axis=1>(a) y = Mul(p, q)", a=(2, 4)),
    case(
        "y = Slice(a, s, e, x, t)", {"s": [-1, 1], "e": [0, 9], "x": [2, 1], "t": [-2, 1]}, a=IMAGE
    ),
    case("y = Slice(a, s, e, x)", {"s": [-5], "e": [-1], "x": [2]}, a=IMAGE),
    case("y = Pad(a, p, b)", {"p": [1, -1, 0, 2]}, a=A, b=()),
    *[
        case(f'y = Pad<mode="{mode}">(a, p)', {"p": [1, 2, 0, 1]}, a=A)
        for mode in ["reflect", "edge", "wrap"]
    ],
    case("y = Gather<axis=1>(a, i)", {"i": [[0, -1], [2, 2]]}, a=A),
    case("y = GatherElements<axis=1>(a, i)", {"i": [[0, 0], [2, 1]]}, a=A),
    case("y = GatherND<batch_dims=1>(a, i)", {"i": [[[1], [1]], [[0], [2]]]}, a=(2, 3, 2)),
    case("y = ScatterElements<axis=1>(a, i, b)", {"i": [[0, 0], [2, 1]]}, a=A, b=(2, 2)),
    case('y = ScatterND<reduction="add">(a, i, b)', {"i": [[1], [1]]}, a=A, b=A),
    case("y, i = TopK(a, k)", {"k": [2]}, a=A),
    case("y = Trilu(a)", a=A),
    case("y = DepthToSpace<blocksize=2>(a)", a=(1, 4, 2, 2)),
    case("y = MatMul(a, b)", a=(2, 2, 3), b=(3, 4)),
    case("y = MatMul(a, b)", a=(2, 1, 2, 3), b=(3, 3, 2)),
    case("y = MatMul(a, b)", a=B, b=(2, 3, 2)),
    case("y = Gemm<transA=1, transB=1, alpha=0.5>(a, b, c)", a=(3, 2), b=(4, 3), c=(4,)),
    case('y = Einsum<equation="bij,bjk,k->bi">(a, b, c)', a=(2, 2, 3), b=(2, 3, 2), c=(2,)),
    case("y = Attention<is_causal=1>(q, k, v)", q=(1, 4, 3, 2), k=(1, 2, 3, 2), v=(1, 2, 3, 2)),
    case("y = Attention(a, a, a, m)", a=(2, 1, 3, 2), m=(3, 3)),
    case("y = LayerNormalization(a, s, b)", a=(3, 19), s=(19,), b=(19,)),
    case("y = RMSNormalization(a, s)", a=(3, 5), s=(5,)),
    case("y = InstanceNormalization(a, s, b)", a=(2, 3, 4), s=B, b=B),
    case("y = GroupNormalization<num_groups=2>(a, s, b)", a=(2, 4, 3), s=(4,), b=(4,)),
    case("y = Conv<pads=[1,1,1,1]>(a, w, b)", a=IMAGE, w=(3, 4, 3, 3), b=B),
    conv("<strides=[2,3], pads=[0,2,1,0], dilations=[2,1]>", (2, 4, 2, 3)),
    conv('<strides=[2,2], auto_pad="SAME_LOWER", group=2>', (4, 2, 3, 2)),
    conv("<group=4, strides=[2,1], pads=[1,1,1,1]>", (4, 1, 3, 3)),
    conv("<strides=[2,2]>", (3, 4, 1, 1)),
    conv("<pads=[3,1]>", (2, 2, 2), a=(1, 2, 5)),
    conv("", (2, 2, 2, 1, 2), a=(1, 2, 3, 3, 3)),
    conv("<strides=[2,2], pads=[1,0,0,1], output_padding=[1,1]>", (4, 2, 3, 2), "ConvTranspose"),
    conv("<group=2, dilations=[1,2]>", (4, 1, 2, 2), "ConvTranspose"),
    case("y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)", a=IMAGE),
    case("y = AveragePool<kernel_shape=[3,2], pads=[1,0,1,1]>(a)", a=IMAGE),
    case(
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1,"
        " count_include_pad=1>(a)",
        a=IMAGE,
    ),
    case(
        "y = AveragePool<kernel_shape=[2,2], strides=[3,2], dilations=[2,2], ceil_mode=1,"
        " count_include_pad=1>(a)",
        a=IMAGE,
    ),
    case("y = LpPool<kernel_shape=[2,2]>(a)", a=IMAGE),
    case("y = GlobalAveragePool(a)", a=IMAGE),
    *[
        case(f'y = Resize<mode="{mode}">(a, , s)', {"s": np.float32([1, 1, 2, 0.6])}, a=IMAGE)
        for mode in ["nearest", "linear", "cubic"]
    ],
    recurrent("RNN", 1),
    recurrent("GRU", 3),
    recurrent("GRU", 3, ", linear_before_reset=1", ", lengths, h0", h0=(2, 2, 3)),
    recurrent("LSTM", 4, "", ", lengths, h0, c0, p", h0=(2, 2, 3), c0=(2, 2, 3), p=(2, 9)),
    *[
        case(
            """m = ReduceMax<keepdims=0>(a) c = Greater(m, limit)
            y = If(c) <then_branch = t () => (u) { u = Mul(a, b) },
                       else_branch = e () => (v) { v = Exp(a) }>""",
            {"limit": limit}, a=A, b=B,
        )
        for limit in [0.0, 2.0]
    ],
    *[
        case(
            """v, s = Loop(n, , a) <body = l (int64 i, bool c, before) => (d, after, shown) {
                d = Identity(c) m = Mul(before, b) after = Sin(m) shown = Mul(after, a) }>
            t = ReduceSum(s, first) y = Add(v, t)""",
            {"n": trips, "first": [0]}, a=A, b=B,
        )
        for trips in [1, 3]
    ],
    case(
        """h, s = Scan(b, a) <num_scan_inputs=1, scan_input_directions=[1], scan_output_axes=[1],
            body = l (before, item) => (after, shown) {
                m = Mul(before, item) after = Tanh(m) shown = Add(after, w) }>
        y = Transpose(s)""",
        a=(4, 3), b=B, w=B,
    ),
]  # fmt: skip


def model_of(body, weights, constants, dtype):
    """Its output is a sum of y's elements, each with a factor of its own."""
    values = {name: np.asarray(value) for name, value in (constants | weights).items()}
    values = {name: v.astype(dtype) if v.dtype == np.float64 else v for name, v in values.items()}
    tail = """flat = Reshape(y, all) count = Size(y) places = Range(start, count, stride)
        angles = CastLike(places, y) factors = Cos(angles) terms = Mul(flat, factors)
        loss = ReduceSum<keepdims=0>(terms)"""
    return text_model(f"g () => (loss) {{ {body} {tail} }}", all=[-1], start=0, stride=1, **values)


def gradients_of(model, names):
    return Trainer(model.SerializeToString(), loss="loss", trainable=list(names)).gradients({})


@pytest.mark.parametrize(("body", "shapes", "constants"), CASES)
def test_gradient(body, shapes, constants):
    random = np.random.default_rng(0)
    weights = {name: random.uniform(0.2, 0.9, shape) for name, shape in shapes.items()}
    found = gradients_of(model_of(body, weights, constants, np.float64), weights)

    def loss(name, change):
        moved = weights | {name: weights[name] + change}
        return run(model_of(body, moved, constants, np.float64), {})[0]

    for name, shape in shapes.items():
        for direction in random.standard_normal((2, *shape)):
            slope = (loss(name, 1e-6 * direction) - loss(name, -1e-6 * direction)) / 2e-6
            assert np.sum(found[name] * direction) == pytest.approx(slope, rel=1e-5, abs=1e-7), name

    single = gradients_of(model_of(body, weights, constants, np.float32), weights)
    for name in shapes:
        np.testing.assert_allclose(single[name], found[name], rtol=1e-3, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("attributes", "image", "filters"),
    [
        ("<pads=[1,1,1,1]>", (4, 16, 30, 29), (80, 16, 3, 3)),
        ("<group=2>", (3, 160, 9, 9), (32, 80, 3, 3)),
        ("<strides=[2,2], pads=[3,3,3,3]>", (3, 3, 40, 41), (17, 3, 7, 7)),
        ('<strides=[2,2], auto_pad="SAME_UPPER">', (2, 40, 10, 9), (130, 40, 3, 3)),
        ("", (2, 300, 5, 5), (20, 300, 1, 1)),
        ("<group=20, pads=[2,2,2,2]>", (4, 20, 24, 24), (20, 1, 5, 5)),
    ],
)
def test_large_convolutions_agree_with_double(attributes, image, filters, dynamic):
    random = np.random.default_rng(0)
    x, w, gain = (random.standard_normal(shape) for shape in [image, filters, (image[1], 1, 1)])

    def gradients(dtype):
        model = model_of(
            f"a = Mul(x, gain) c = Conv{attributes}(a, w) y = Tanh(c)",
            {"w": w / np.sqrt(w[0].size), "gain": gain}, {}, dtype,
        )  # fmt: skip
        shape = ["n", image[1], "h", "w"] if dynamic else image
        element = numpy_helper.from_array(np.zeros(0, dtype)).data_type
        model.graph.input.append(helper.make_tensor_value_info("x", element, shape))
        trainer = Trainer(model.SerializeToString(), loss="loss", trainable=["w", "gain"])
        return trainer.gradients({"x": x.astype(dtype)})

    single, double = gradients(np.float32), gradients(np.float64)
    for name, expected in double.items():
        assert np.linalg.norm(single[name] - expected) < 3e-5 * np.linalg.norm(expected), name


def test_a_broadcast_that_only_the_run_shows_is_summed():
    model = text_model(
        """g (double[n,3] p, double[m,3] q) => (loss) {
            a = Mul(p, w) b = Mul(a, q) loss = ReduceSum<keepdims=0>(b) }""",
        w=np.ones(3),
    )
    trainer = Trainer(model.SerializeToString(), loss="loss", trainable="w")
    q = np.arange(12.0).reshape(4, 3)
    for p in [np.full((1, 3), 2.0), np.full((4, 3), 2.0)]:
        np.testing.assert_allclose(trainer.gradients({"p": p, "q": q})["w"], 2 * q.sum(0))
