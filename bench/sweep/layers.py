"""Matrix products, attention, recurrent cells, convolutions and the other image operators."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.sweep.case import Case, indices, tensor, weights

IMAGE = (1, 64, 56, 56)


def matrix() -> Iterator[Case]:
    sizes = [
        (1, 32, 10),
        (1, 768, 768),
        (7, 333, 129),
        (16, 384, 1536),
        (128, 768, 768),
        (5000, 30, 1),
        (5000, 4, 4),
    ]
    for m, k, n in sizes:
        yield Case("MatMul", tensor(m, k), weights(k, n))
        yield Case("Gemm", tensor(m, k), tensor(n, k), tensor(n), transB=1)
    yield Case("Gemm", tensor(256, 200), tensor(256, 300), transA=1)
    for batch, m, k, n in (12, 128, 64, 128), (12, 1, 64, 500), (2000, 3, 3, 3), (1, 1, 1000, 1000):
        yield Case("MatMul", tensor(batch, m, k), tensor(batch, k, n))
    for dtype in "float64", "float16", "int32", "int64":
        yield Case("MatMul", *[tensor(128, 128, dtype=dtype)] * 2, tolerance=2e-3)
    heads = tensor(2, 8, 64, 32)
    for equation in "bhqd,bhkd->bhqk", "bhqd,bhqd->bhq", "bqhd,bkhd->bhqk":
        yield Case("Einsum", heads, heads, equation=equation)


def sequence() -> Iterator[Case]:
    for queries, keys, causal in (16, 16, 0), (197, 197, 0), (256, 256, 1), (1, 512, 0):
        memory = tensor(1, 12, keys, 64)
        yield Case("Attention", tensor(1, 12, queries, 64), memory, memory, is_causal=causal)
    table = weights(512, 32)
    yield Case("RotaryEmbedding", tensor(1, 12, 128, 64), table, table, indices(1, 128, below=512))
    for op, gates in ("LSTM", 4), ("GRU", 3), ("RNN", 1):
        for steps, batch, size in (1, 1, 64), (50, 1, 128), (20, 16, 100):
            w = weights(1, gates * size, size)
            yield Case(op, tensor(steps, batch, size), w, w, hidden_size=size, outputs=2)
    x, row = tensor(1, 128, 768), weights(768)
    yield Case("SkipLayerNormalization", x, x, row, row, domain="com.microsoft")
    yield from (Case(op, x, row, domain="com.microsoft") for op in ("BiasGelu", "FastGelu"))
    yield Case("MultiHeadAttention", x, x, x, num_heads=12, domain="com.microsoft")


def conv() -> Iterator[Case]:
    for shape, filters, size, stride, group in [
        ((1, 1, 28, 28), 8, 5, 1, 1),
        ((1, 3, 224, 224), 32, 3, 2, 1),
        ((1, 3, 224, 224), 64, 7, 2, 1),
        (IMAGE, 64, 1, 1, 1),
        (IMAGE, 64, 3, 1, 1),
        (IMAGE, 128, 3, 2, 1),
        (IMAGE, 64, 3, 1, 64),
        (IMAGE, 64, 7, 1, 64),
        (IMAGE, 64, 3, 1, 16),
        (IMAGE, 3, 3, 1, 1),
        ((1, 512, 7, 7), 512, 3, 1, 1),
        ((2, 37, 19, 23), 41, 3, 1, 1),
        ((1, 80, 1000), 128, 5, 1, 1),
        ((1, 1, 16000), 64, 10, 5, 1),
        ((1, 16, 16, 16, 16), 16, 3, 1, 1),
    ]:
        rank = len(shape) - 2
        w = weights(filters, shape[1] // group, *[size] * rank)
        window: dict[str, Any] = {"strides": [stride] * rank, "pads": [size // 2] * 2 * rank}
        yield Case("Conv", tensor(*shape), w, weights(filters), group=group, **window)
    yield Case("Conv", tensor(*IMAGE), weights(32, 64, 3, 3), dilations=[4, 4])
    for size in 2, 4:
        yield Case("ConvTranspose", tensor(*IMAGE), weights(64, 32, size, size), strides=[2, 2])
    yield Case("ConvTranspose", tensor(1, 128, 200), weights(128, 64, 16), strides=[8])


def image() -> Iterator[Case]:
    x = tensor(*IMAGE)
    for op in "MaxPool", "AveragePool":
        yield Case(op, tensor(1, 8, 28, 28), kernel_shape=[2, 2], strides=[2, 2])
        for size, stride in (2, 2), (3, 2), (5, 1):
            yield Case(
                op, x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[(size - 1) // 2] * 4
            )
        yield Case(op, tensor(1, 64, 4000), kernel_shape=[4], strides=[4])
    yield Case("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield Case("LpPool", x, kernel_shape=[3, 3])
    for op in "GlobalAveragePool", "GlobalMaxPool":
        yield from (Case(op, tensor(*shape)) for shape in (IMAGE, (1, 2048, 7, 7)))
    for mode in "nearest", "linear", "cubic":
        yield Case("Resize", x, None, None, [1, 64, 112, 112], mode=mode)
        yield Case("Resize", tensor(1, 3, 480, 640), None, None, [1, 3, 224, 224], mode=mode)
    yield Case(
        "Resize", tensor(1, 3, 480, 640), None, None, [1, 3, 224, 224], mode="linear", antialias=1
    )
    for mode in "nearest", "linear":
        yield Case("GridSample", x, tensor(1, 40, 40, 2, low=-1, high=1), mode=mode)
    yield Case("GridSample", tensor(1, 3, 128, 128), tensor(1, 128, 128, 2, low=-1, high=1))
    pooled, places = tensor(1, 64, 28, 28), indices(1, 64, 28, 28, below=64 * 56 * 56)
    yield Case("MaxUnpool", pooled, places, kernel_shape=[2, 2], strides=[2, 2], opset=21)
    yield Case("AffineGrid", tensor(4, 2, 3), [4, 3, 64, 64])
    boxes = np.array([[i % 20, i % 17, 25 + i % 30, 20 + i % 31] for i in range(50)], np.float32)
    yield Case(
        "RoiAlign",
        x,
        boxes,
        indices(50, below=1),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
        opset=21,
    )
    boxes_and_scores = tensor(1, 2000, 4, low=0, high=99), tensor(1, 4, 2000, low=0, high=1)
    yield Case(
        "NonMaxSuppression",
        *boxes_and_scores,
        [100],
        np.array([0.5], np.float32),
        np.array([0.3], np.float32),
    )
    yield Case("Col2Im", tensor(1, 144, 900), [32, 32], [3, 3])


FAMILIES = {family.__name__: family for family in (matrix, sequence, conv, image)}
