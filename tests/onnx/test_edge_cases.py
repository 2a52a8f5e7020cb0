"""Kinds of fault that runtimes have been reported to have, each tried in several variants.

The expected values are worked out here from the specification, because no implementation gets them
all right. Each graph runs with fixed and with open sizes, since rewrites prove different things.
"""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from support import check, text_model

each = pytest.mark.parametrize
INTEGERS = [np.int8, np.int16, np.int32, np.int64]
FLOATS = [np.float16, np.float32, np.float64]


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape), np.float32)


def expect(nodes, feeds, *expected, opset=19, atol=None, **initializers):
    """The outputs are named y and z."""
    for fixed in True, False:
        outputs = ", ".join("yz"[: len(expected)])
        model = text_model(f"g () => ({outputs}) {{ {nodes} }}", opset, **initializers)
        model.opset_import[1].version = 5  # of ai.onnx.ml
        for name, array in feeds.items():
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            shape = array.shape if fixed else [None] * array.ndim
            model.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        check(model, feeds, expected=list(expected), atol=atol)


# Rewrites that match a look-alike


@each("order", [list(order) for rank in (2, 3) for order in itertools.permutations(range(rank))])
def test_a_transpose_before_a_product(order):
    x, w, b = floats(*[3] * len(order)), floats(3, 3, seed=1), floats(3)
    start = f"t = Transpose<perm={order}>(x) "
    expect(start + "m = MatMul(t, w) y = Add(m, b)", {"x": x}, x.transpose(order) @ w + b, w=w, b=b)
    expect(start + "y = MatMul(w, t)", {"x": x}, w @ x.transpose(order), w=w)


@each("operands", ["x, w, t", "t, w, t", "x, t, t", "t, t, x"])
def test_a_transpose_in_each_place_of_gemm(operands):
    x, w = floats(3, 3), floats(3, 3, seed=1)
    a, b, c = ({"x": x, "w": w, "t": x.T}[name] for name in operands.split(", "))
    expect(f"t = Transpose(x) y = Gemm({operands})", {"x": x}, a @ b + c, w=w)


@each("shape", [(), (1,), (1, 1), (2, 1)])
@each(("op", "number"), [("Mul", 1), ("Div", 1), ("Add", 0), ("Sub", 0), ("Pow", 1)])
def test_a_neutral_operand_still_broadcasts_and_has_a_side(op, number, shape):
    x, k = abs(floats(3)), np.full(shape, number, np.float32)
    apply = {
        "Mul": np.multiply,
        "Div": np.divide,
        "Add": np.add,
        "Sub": np.subtract,
        "Pow": np.power,
    }[op]
    nodes = f"i = Identity(x) c = Div(k, one) y = {op}(i, c) z = {op}(c, i)"
    expect(nodes, {"x": x}, apply(x, k), apply(k, x), k=k, one=np.float32(1))


@each(("x_shape", "scale_shape"), [((), (1,)), ((1,), (1, 1)), ((2, 1), (1, 1, 1)), ((1,), (4, 1))])
def test_a_scale_that_changes_the_rank(x_shape, scale_shape):
    x, s, w = floats(*x_shape), floats(*scale_shape, seed=1), floats(1, 3)
    expect("t = Mul(x, s) y = MatMul(t, w)", {"x": x}, (x * s) @ w, s=s, w=w)
    if x.ndim:
        expect("t = MatMul(x, w) y = Mul(t, s)", {"x": x}, (x @ w) * s, s=s, w=w)


@each("fill", [0, 2])
@each("op", ["MaxPool", "AveragePool", "Conv"])
def test_padding_before_a_window(op, fill):
    x = -abs(floats(1, 1, 4, 4))
    windows = sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill), (2, 2), (2, 3)
    )
    expected = {"MaxPool": np.max, "AveragePool": np.mean, "Conv": np.sum}[op](windows, (4, 5))
    nodes = f"t = Pad(x, p, k) y = {op}<kernel_shape=[2, 2]>({'t, w' if op == 'Conv' else 't'})"
    expect(
        nodes,
        {"x": x},
        expected,
        p=[0, 0, 1, 1] * 2,
        k=np.float32(fill),
        w=np.ones((1, 1, 2, 2), np.float32),
    )


@each("middle", [np.int32, np.int8, np.float16, np.float64, np.bool_])
@each("last", [np.bool_, np.float32, np.int64])
def test_a_chain_of_casts_keeps_each_loss(middle, last):
    x = np.array([-0.2, 0, 0.99, 1.5, 1e-9, -77.7], np.float32)
    codes = [helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in (middle, last)]
    expect(
        "t = Cast<to={}>(x) y = Cast<to={}>(t)".format(*codes),
        {"x": x},
        x.astype(middle).astype(last),
        atol=0,
    )


@each("keeps", list(itertools.product([0, 1], repeat=2)))
@each("axes", list(itertools.product([0, -1], repeat=2)))
def test_layer_normalization_and_its_look_alikes(axes, keeps):
    x, scale = floats(4, 4), floats(4, seed=1)
    centred = x - x.mean(axes[0], keepdims=bool(keeps[0]))
    expected = centred / np.sqrt((centred**2).mean(axes[1], keepdims=bool(keeps[1])) + 1e-5) * scale
    nodes = f"""m = ReduceMean<axes=[{axes[0]}], keepdims={keeps[0]}>(x)
        c = Sub(x, m) q = Pow(c, two)
        v = ReduceMean<axes=[{axes[1]}], keepdims={keeps[1]}>(q) w = Add(v, e) d = Sqrt(w)
        n = Div(c, d) y = Mul(n, s)"""
    expect(nodes, {"x": x}, expected, opset=17, two=np.float32(2), e=np.float32(1e-5), s=scale)


# Arithmetic that loses too much


@each("length", [4, 37, 768])
@each(
    "node",
    [
        "LayerNormalization(x, s)",
        "InstanceNormalization(x, one, zero)",
        "GroupNormalization<num_groups=1>(x, one, zero)",
    ],
)
def test_normalizing_around_a_large_mean(node, length):
    ramp = (np.arange(length) % 4).reshape(1, 1, length)
    expected = ((ramp - ramp.mean()) / np.sqrt(ramp.var() + 1e-5)).astype(np.float32)
    ones = np.ones(length, np.float32)
    x = (ramp + 40000).astype(np.float32)
    # The mean itself is a float32, whose spacing there is 1/256.
    expect(
        f"y = {node}",
        {"x": x},
        expected,
        opset=21,
        atol=2e-3,
        s=ones,
        one=ones[:1],
        zero=0 * ones[:1],
    )


@each("depth", [2, 4, 67, 1024])
@each(
    ("a", "b"),
    [
        (np.uint8(255), np.int8(127)),
        (np.uint8(255), np.int8(-128)),
        (np.int8(-128), np.int8(-128)),
        (np.uint8(255), np.uint8(255)),
    ],
)
def test_integer_products_do_not_saturate(a, b, depth):
    x, w = np.full((2, depth), a), np.full((depth, 3), b)
    expected = np.full((2, 3), int(a) * int(b) * depth, np.int32)
    expect("y = MatMulInteger(x, w)", {"x": x}, expected, w=w)
    expect("y = MatMulInteger(x, w)", {"x": x, "w": w}, expected)
    expect(
        "y = ConvInteger(x, w)", {"x": x[..., None]}, expected[..., None], w=w.T[..., None].copy()
    )


@each(
    ("op", "apply"),
    [("Sign", np.sign), ("Abs", np.abs), ("Neg", np.negative), ("Relu", lambda x: x.clip(0))],
)
def test_large_int64s_stay_exact(op, apply):
    x = np.array(
        [2**31, 2**32 - 1, 2**32, -(2**31) - 1, 2**53 + 1, 1 - 2**63, 2**63 - 1, 0, -5] * 2
    )
    expect(f"y = {op}(x)", {"x": x}, apply(x))


@each("dtype", INTEGERS)
def test_signs_and_extremes_of_integer_division(dtype):
    low = np.iinfo(dtype).min
    a, b = np.array([low, low, 8, -8, 7, -7, 0], dtype), np.array([-1, 1, -3, 3, 2, -2, -1], dtype)
    results = {
        "Div": [low, low, -2, -2, 3, 3, 0],
        "Mod": [0, 0, -1, 1, 1, -1, 0],
        "Mod<fmod=1>": [0, 0, 2, -2, 1, -1, 0],
    }
    for op, expected in results.items():
        expect(f"y = {op}(a, b)", {"a": a, "b": b}, np.array(expected, dtype))
        expect(f"y = {op}(a, b)", {"a": a}, np.array(expected, dtype), b=b)
        expect(f"y = {op}(a, b)", {}, np.array(expected, dtype), a=a, b=b)


# NaN, ties and emptiness


@each("dtype", FLOATS)
@each("length", [2, 9, 70])
@each(("op", "apply"), [("Min", np.minimum), ("Max", np.maximum)])
def test_nan_wins_wherever_it_stands(op, apply, length, dtype):
    x = floats(length + 1, length).astype(dtype)
    x[range(length), range(length)] = np.nan
    k = np.array([0.5], dtype)
    expect(f"y = {op}(x, k) z = {op}(k, x)", {"x": x}, apply(x, k), apply(k, x), k=k)
    nodes = f"y = Reduce{op}<axes=[0], keepdims=0>(x) z = Reduce{op}<axes=[1], keepdims=0>(x)"
    expect(nodes, {"x": x}, apply.reduce(x, 0), apply.reduce(x, 1), opset=13)


@each("largest", [0, 1])
@each(("length", "k"), [(5, 1), (5, 2), (5, 5), (300, 7), (300, 200)])
def test_top_k_gives_ties_in_order(length, k, largest):
    x = np.random.default_rng(0).integers(3, size=length).astype(np.float32)
    order = np.argsort(-x if largest else x, kind="stable")[:k]
    expect(f"y, z = TopK<largest={largest}>(x, k)", {"x": x}, x[order], order, k=[k])


@each("dtype", [np.float32, np.float64, np.int32])
@each("op", ["Sum", "Prod", "Max", "Min", "L1", "SumSquare"])
def test_reducing_an_empty_axis(op, dtype):
    low, high = (
        (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype == np.int32 else (-np.inf, np.inf)
    )
    neutral = {"Prod": 1, "Max": low, "Min": high}.get(op, 0)
    nodes = f"y = Reduce{op}<keepdims=0>(x, a) z = Reduce{op}(x)"
    expect(
        nodes,
        {"x": np.zeros((2, 0), dtype)},
        np.full(2, neutral, dtype),
        np.full((1, 1), neutral, dtype),
        opset=20,
        a=[1],
    )


@each(
    ("op", "apply"),
    [
        ("Sum", np.positive),
        ("Max", np.positive),
        ("L1", np.abs),
        ("L2", np.abs),
        ("SumSquare", np.square),
    ],
)
def test_reducing_no_axes_still_applies_the_rest(op, apply):
    x = floats(2, 3)
    nodes = (
        f"y = Reduce{op}<noop_with_empty_axes=1>(x) z = Reduce{op}<noop_with_empty_axes=1>(x, a)"
    )
    expect(nodes, {"x": x}, apply(x), apply(x), a=np.zeros(0, np.int64))


@each(
    ("left", "right"),
    [
        ((0, 2, 3), (1, 3, 4)),
        ((1, 2, 3), (0, 3, 4)),
        ((2, 0), (0, 4)),
        ((0, 3), (3,)),
        ((2, 3), (3, 0)),
        ((0,), (0,)),
    ],
)
def test_empty_products(left, right):
    x, w = floats(*left), floats(*right)
    expect("y = MatMul(x, w)", {"x": x, "w": w}, x @ w)
    expect("t = MatMul(x, w) y = Add(t, k)", {"x": x}, x @ w + 2, w=w, k=np.float32(2))


@each("stop", ["zero, yes", "five, no", '"", no'])
def test_a_loop_that_never_runs(stop):
    x = floats(2)
    body = "b (i, c, v) => (c, w, float[2] s) { w = Add(v, v) s = Neg(w) }"
    nodes = f"y, z = Loop({stop}, x) <body = {body}>"
    expect(
        nodes,
        {"x": x, "zero": np.array(0), "no": np.array(False)},
        x,
        floats(0, 2),
        yes=True,
        five=5,
    )


# Corners of the specification


@each("sizes", [[1, 2, 2, 1], [3, 1, 1, 1], [2, 2, 2, 2]])
@each("mode", ["nearest", "linear", "cubic"])
def test_resizing_batch_and_channels(mode, sizes):
    x = np.full((1, 1, 1, 1), 3, np.float32)
    expect(
        f'y = Resize<mode="{mode}">(x, "", "", s)', {"x": x}, np.full(sizes, 3, np.float32), s=sizes
    )


@each("pads", [(2, 0), (0, 5), (7, 4)])
@each("length", [1, 2, 3])
@each("mode", ["reflect", "wrap", "edge"])
def test_padding_longer_than_the_axis(mode, length, pads):
    x = floats(3, length)
    expect(
        f'y = Pad<mode="{mode}">(x, p)',
        {"x": x},
        np.pad(x, [(0, 0), pads], mode),
        p=[0, pads[0], 0, pads[1]],
    )


@each("opset", [11, 18, 19, 22])
@each(
    ("length", "size", "stride", "pad"),
    [(9, 7, 3, 3), (5, 3, 3, 1), (6, 3, 2, 1), (4, 2, 3, 0), (2, 3, 2, 1)],
)
def test_the_last_window_in_ceil_mode(length, size, stride, pad, opset):
    """It must start before the padding, and what overhangs the padding is never counted."""
    x = floats(1, 1, length)
    starts = [
        start for start in range(-pad, length + pad - size + stride, stride) if start < length
    ]
    inside = [x[0, 0, max(start, 0) : start + size] for start in starts]
    counts = [min(start + size, length + pad) - start for start in starts]
    window = f"ceil_mode=1, kernel_shape=[{size}], strides=[{stride}], pads=[{pad}, {pad}]"
    nodes = f"y = MaxPool<{window}>(x) z = AveragePool<{window}, count_include_pad=1>(x)"
    expected = np.array(
        [list(map(max, inside)), np.divide(list(map(sum, inside)), counts)], np.float32
    )
    expect(nodes, {"x": x}, *expected.reshape(2, 1, 1, -1), opset=opset)


@each("side", ["UPPER", "LOWER"])
@each(("size", "dilation", "stride"), [(3, 2, 1), (2, 3, 1), (3, 2, 2), (2, 1, 3)])
def test_same_padding_counts_the_dilation(size, dilation, stride, side):
    x, w = floats(1, 1, 8), floats(1, 1, size, seed=1)
    reach = (size - 1) * dilation + 1
    total = max((-(-8 // stride) - 1) * stride + reach - 8, 0)
    before = total // 2 if side == "UPPER" else total - total // 2
    windows = sliding_window_view(np.pad(x[0, 0], (before, total - before)), reach)[
        ::stride, ::dilation
    ]
    nodes = f'y = Conv<auto_pad="SAME_{side}", dilations=[{dilation}], strides=[{stride}]>(x, w)'
    expect(nodes, {"x": x}, (windows @ w[0, 0])[None, None], w=w)


@each("step", [-1, -3, -(2**63), 2**63 - 1])
@each(("start", "end"), [(-1, -(2**63)), (2**63 - 1, -(2**63)), (2, -5), (1, 2**63 - 1), (3, 0)])
def test_slicing_with_extreme_bounds(start, end, step):
    x = floats(4)
    bounds = {"s": np.array([start]), "e": np.array([end]), "t": np.array([step])}
    expect("y = Slice(x, s, e, a, t)", {"x": x}, x[start:end:step], a=[0], **bounds)
    expect("y = Slice(x, s, e, a, t)", {"x": x, **bounds}, x[start:end:step], a=[0])


@each("opset", [1, 11, 13])
@each("axis", [None, 0, 1, 2])
def test_the_axis_of_softmax_by_opset(axis, opset):
    x = floats(2, 3, 4)
    first = axis if axis is not None else 1 if opset < 13 else 2
    expected = np.exp(x) / np.exp(x).sum(
        tuple(range(first, 3)) if opset < 13 else first, keepdims=True
    )
    attribute = "" if axis is None else f"<axis={axis}>"
    nodes = f"y = Softmax{attribute}(x) z = LogSoftmax{attribute}(x)"
    expect(nodes, {"x": x}, expected, np.log(expected), opset=opset)


@each(("transform", "expected"), [(0, [-1, 2]), (1, [1, 1]), (2, 1 / (1 + np.exp([1, -2])))])
def test_a_single_tree_target_is_transformed_too(transform, expected):
    nodes = f"""y = ai.onnx.ml.TreeEnsemble<n_targets=1, post_transform={transform}, tree_roots=[0],
        nodes_featureids=[0], nodes_modes=uint8[1] {{0}}, nodes_splits=float[1] {{0.5}},
        nodes_trueleafs=[1], nodes_truenodeids=[0], nodes_falseleafs=[1], nodes_falsenodeids=[1],
        leaf_targetids=[0, 0], leaf_weights=float[2] {{-1, 2}}>(x)"""
    expect(
        nodes, {"x": np.array([[0.5], [0.6]], np.float32)}, np.array(expected, np.float32)[:, None]
    )
