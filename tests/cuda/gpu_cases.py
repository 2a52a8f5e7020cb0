"""Small models that between them reach every kernel, and each of its variants."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx

from support import node_model, text_model

CUDA = "CUDAExecutionProvider"
F16, F32, BF16 = np.float16, np.float32, ml_dtypes.bfloat16


@dataclass
class Case:
    model: onnx.ModelProto
    feeds: dict


def normal(*shape, dtype=F32, scale=1.0):
    random = np.random.default_rng([len(shape), *shape])
    return (scale * random.standard_normal(shape)).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def node(op, *inputs, **options):
    return Case(*node_model(op, inputs, dynamic=False, **options))


def graph(body, feeds, outputs="y", **constants):
    """The first axis of each input is dynamic."""

    def declare(name, array):
        element = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
        return f"{element.lower()}[{','.join([f'{name}_0', *map(str, array.shape[1:])])}] {name}"

    inputs = ", ".join(declare(*item) for item in feeds.items())
    return Case(text_model(f"g ({inputs}) => ({outputs}) {{ {body} }}", **constants), feeds)


def linear(rows, columns, depth, activation="Relu", dtype=F32):
    return graph(
        f"p = MatMul(x, w) q = Add(p, b) s = Add(q, r) y = {activation}(s)",
        {"x": normal(rows, depth, dtype=dtype), "r": normal(rows, columns, dtype=dtype)},
        w=normal(depth, columns, dtype=dtype, scale=depth**-0.5),
        b=normal(columns, dtype=dtype),
    )


def convolution(shape, outputs, taps, op="Conv", dtype=F32, group=1, **attributes):
    pair = (outputs, shape[1] // group) if op == "Conv" else (shape[1], outputs // group)
    weights = normal(*pair, *taps, dtype=dtype, scale=(pair[1] * np.prod(taps)) ** -0.5)
    settings = ", ".join(
        f"{name} = {value}" for name, value in {"group": group, **attributes}.items()
    )
    return graph(
        f"c = {op}<{settings}>(x, w, b) y = Relu(c)",
        {"x": normal(*shape, dtype=dtype)},
        w=weights,
        b=normal(outputs, dtype=dtype),
    )


def attention(queries, keys, heads=(4, 4), size=64, mask=None, dtype=F32, **attributes):
    q = normal(2, heads[0], queries, size, dtype=dtype)
    k = normal(2, heads[1], keys, size, dtype=dtype, scale=0.9)
    return node("Attention", q, k, k[:, :, ::-1] + dtype(1), mask, **attributes)


def encoder_layer(batch, length):
    """Three projections, masked attention, a residual and a norm, as BERT's exports spell them."""
    names = "qkv"
    projections = " ".join(
        f"{n}0 = MatMul(x, w{n}) {n}1 = Add({n}0, b{n}) {n}2 = Reshape({n}1, heads) "
        f"{n} = Transpose<perm = [0, 2, {'3, 1' if n == 'k' else '1, 3'}]>({n}2)"
        for n in names
    )
    body = f"""{projections}
        s0 = MatMul(q, k) s1 = Mul(s0, scale) s2 = Add(s1, mask) p = Softmax(s2) a0 = MatMul(p, v)
        a1 = Transpose<perm = [0, 2, 1, 3]>(a0) a2 = Reshape(a1, flat) a3 = Add(a2, x)
        y = LayerNormalization(a3, bq, bk)"""
    hidden = np.arange(length) >= integers(1, length, batch, 1, 1, 1)
    feeds = {"x": normal(batch, length, 96), "mask": (hidden * np.finfo(F32).min).astype(F32)}
    weights = dict(zip(("wq", "wk", "wv"), normal(3, 96, 96, scale=0.1), strict=True))
    biases = dict(zip(("bq", "bk", "bv"), normal(3, 96), strict=True))
    shapes = {"heads": ints(0, 0, 3, 32), "flat": ints(0, 0, 96)}
    return graph(body, feeds, scale=F32(0.18), **weights, **biases, **shapes)


def length_first_projection(permutation):
    body = f"""t = Transpose<perm = {permutation}>(x) p = MatMul(t, w) q = Add(p, b)
        y = Transpose<perm = [1, 0, 2]>(q)"""
    return graph(body, {"x": normal(8, 5, 8)}, w=normal(8, 16), b=normal(16))


def reduction(op, x, *axes):
    return node(op, x, ints(*axes), constants=[1])


EXACT = {
    "chain": lambda: graph(
        "a = Mul(x, s) b = Gelu(a) c = Greater(b, x) d = Tanh(b) y = Where(c, d, s)",
        {"x": normal(5, 7, 12), "s": normal(7, 1)},
    ),
    "integer_chain": lambda: graph(
        "a = Mod(x, d) b = Div(x, d) c = Mul(a, b) y = Cast<to = 3>(c)",
        {"x": integers(-999, 999, 6, 5), "d": integers(1, 9, 5)},
    ),
    "half_chain": lambda: graph("a = Add(x, x) y = Sigmoid(a)", {"x": normal(3, 40, dtype=F16)}),
    "broadcasting_epilogue": lambda: graph(
        "a = Softmax(x) y = Add(a, z)", {"x": normal(1, 9), "z": normal(4, 9)}
    ),
    "range": lambda: node("Range", F32(1.5), F32(99), F32(0.25)),
    "transpose_rows": lambda: node("Transpose", normal(3, 5, 8), perm=[1, 0, 2]),
    "transpose_narrow": lambda: node("Transpose", normal(2, 3, 40), perm=[0, 2, 1]),
    "transpose_tiles": lambda: node("Transpose", normal(3, 45, 2, 70), perm=[2, 3, 0, 1]),
    "slice": lambda: node(
        "Slice",
        normal(9, 20),
        ints(7, 1),
        ints(0, 17),
        ints(0, 1),
        ints(-2, 1),
        constants=[1, 2, 3, 4],
    ),
    "expand": lambda: node("Expand", normal(3, 1), ints(2, 3, 8), constants=[1]),
    "concat": lambda: node("Concat", normal(3, 4), normal(3, 0), normal(3, 12), axis=1),
    "pad_constant": lambda: node("Pad", normal(3, 8), ints(2, 0, -1, 0), F32(7), constants=[1]),
    "pad_reflect": lambda: node(
        "Pad", normal(3, 5), ints(1, 4, 2, 3), constants=[1], mode="reflect"
    ),
    "gather": lambda: node("Gather", normal(2, 9, 8), integers(-9, 9, 3, 2), axis=1),
    "gather_elements": lambda: node("GatherElements", normal(4, 9), integers(-4, 4, 6, 7)),
    "gather_nd": lambda: node(
        "GatherND", normal(2, 5, 6, 4), integers(0, 5, 2, 3, 2), batch_dims=1
    ),
    "scatter_elements": lambda: node(
        "ScatterElements", normal(4, 9), integers(-4, 4, 6, 7), normal(6, 7)
    ),
    "scatter_nd": lambda: node("ScatterND", normal(5, 3, 8), integers(0, 3, 40, 2), normal(40, 8)),
    "arg_max": lambda: node("ArgMax", integers(0, 99, 3, 5000), axis=1, select_last_index=1),
    "cumulative_sum": lambda: node(
        "CumSum", normal(3, 100), ints(1)[0], constants=[1], exclusive=1, reverse=1
    ),
    "resize": lambda: node(
        "Resize", normal(2, 8, 5, 7), None, F32([1, 1, 2.5, 0.6]), constants=[2], mode="cubic"
    ),
    "mean_of_rows": lambda: reduction("ReduceMean", normal(70, 1000), 1),
    "mean_of_columns": lambda: reduction("ReduceMean", normal(3, 49, 64), 1),
    "mean_in_parts": lambda: reduction("ReduceMean", normal(2, 700_001), 1),
    "max_of_two_axes": lambda: reduction("ReduceMax", integers(-99, 99, 5, 6, 7, 3), 0, 2),
    "sum_of_nothing": lambda: reduction("ReduceSum", normal(4, 0), 1),
    "softmax_short": lambda: node("Softmax", normal(37, 5)),
    "softmax_of_a_block": lambda: node("Softmax", normal(3, 1000)),
    "softmax_streamed": lambda: node("LogSoftmax", normal(2, 30_001)),
    "softmax_of_channels": lambda: node("Softmax", normal(2, 3, 200), axis=1),
    "layer_norm": lambda: node("LayerNormalization", normal(9, 768) + 5, normal(768), -normal(768)),
    "rms_norm": lambda: node("RMSNormalization", normal(9, 33), normal(33)),
    "linear": lambda: linear(33, 50, 70),
    "linear_gelu": lambda: linear(33, 48, 64, "Gelu"),
    "linear_double": lambda: linear(9, 8, 7, dtype=np.float64),
    "batched_product": lambda: node("MatMul", normal(2, 1, 5, 7), normal(1, 3, 7, 9)),
    "transposed_product": lambda: node("Gemm", normal(7, 5), normal(9, 7), transA=1, transB=1),
    "integer_product": lambda: node("MatMul", integers(-9, 9, 2, 5, 7), integers(-9, 9, 7, 3)),
    "conv": lambda: convolution((2, 16, 13, 11), 24, (3, 4), pads=[1, 1, 1, 1]),
    "conv_lopsided": lambda: convolution(
        (1, 5, 13, 11), 7, (3, 2), pads=[2, 0, 0, 1], strides=[2, 1]
    ),
    "conv_1d": lambda: convolution((2, 8, 30), 8, (5,), dilations=[2]),
    "conv_3d": lambda: convolution((1, 4, 5, 6, 7), 8, (2, 3, 2)),
    "conv_4d": lambda: convolution((1, 2, 3, 4, 5, 4), 3, (2, 2, 3, 2)),
    "conv_grouped": lambda: convolution((2, 16, 9, 9), 8, (3, 3), group=4),
    "conv_depthwise": lambda: convolution((2, 24, 9, 10), 24, (3, 3), group=24, pads=[1, 1, 1, 1]),
    "conv_transpose": lambda: convolution(
        (2, 8, 5, 6), 6, (3, 4), "ConvTranspose", group=2, strides=[2, 2]
    ),
    "max_pool": lambda: node(
        "MaxPool", normal(2, 8, 9, 9), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    ),
    "average_pool": lambda: node(
        "AveragePool",
        normal(1, 3, 10, 10),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
        count_include_pad=1,
    ),
    "attention": lambda: attention(70, 140, (4, 2), 20, is_causal=1),
    "attention_wide": lambda: attention(9, 12, size=136),
    "attention_half": lambda: attention(70, 80, dtype=F16),
    "encoder_layer": lambda: encoder_layer(2, 21),
}
"""For the default precision."""

PRODUCTS = {
    "linear_one_row": lambda: linear(1, 1000, 2048),
    "linear_ragged": lambda: linear(197, 200, 776, "Gelu"),
    "linear_thin": lambda: linear(1000, 16, 24),
    "linear_large": lambda: linear(2100, 1032, 520),
    "linear_odd": lambda: linear(70, 10, 33),
    "linear_bfloat16": lambda: linear(130, 64, 128, dtype=BF16),
    "conv": lambda: convolution((3, 72, 14, 13), 88, (3, 3), pads=[1, 1, 1, 1]),
    "conv_lopsided": lambda: convolution(
        (2, 24, 19, 23), 40, (2, 3), pads=[0, 3, 1, 1], strides=[3, 2], dilations=[1, 2]
    ),
    "conv_skipping": lambda: convolution((2, 64, 14, 14), 128, (1, 1), strides=[2, 2]),
    "conv_large": lambda: convolution((8, 128, 28, 28), 256, (3, 3), pads=[1, 1, 1, 1]),
    "conv_1d": lambda: convolution((2, 80, 100), 64, (3,), pads=[1, 1], strides=[2]),
    "stem": lambda: convolution((2, 3, 40, 36), 64, (7, 7), pads=[3, 3, 3, 3], strides=[2, 2]),
    "stem_small": lambda: convolution(
        (2, 3, 21, 21), 32, (3, 3), pads=[1, 1, 1, 1], strides=[2, 2]
    ),
    "patches": lambda: convolution((2, 3, 48, 64), 96, (16, 16), strides=[16, 16]),
}
"""For fast precision, with each of the tuner's candidates."""

FAST = {
    "attention": lambda: attention(197, 197),
    "attention_causal": lambda: attention(150, 150, (6, 2), 128, is_causal=1),
    "attention_one_query": lambda: attention(1, 300, (4, 1), 40, softcap=3.0),
    "attention_bias": lambda: attention(70, 66, mask=normal(2, 1, 70, 66)),
    "attention_keep": lambda: attention(20, 33, mask=integers(0, 2, 20, 33, dtype=bool)),
    "attention_bfloat16": lambda: attention(64, 64, dtype=BF16),
    "attention_wide": lambda: attention(9, 9, size=136),
    "encoder_layer": lambda: encoder_layer(3, 70),
    "length_first": lambda: length_first_projection([1, 0, 2]),
    "length_first_near_miss": lambda: length_first_projection([2, 1, 0]),
    **{
        name: EXACT[name]
        for name in (
            "conv_depthwise",
            "conv_grouped",
            "conv_transpose",
            "conv_3d",
            "batched_product",
        )
    },
}
"""For fast precision."""
