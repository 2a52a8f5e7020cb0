"""Shapes, copies, indexing and quantization."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.sweep.case import Case, Random, indices, tensor

IMAGE = (1, 64, 56, 56)


def copy() -> Iterator[Case]:
    for shape, permutation in [
        ((3, 37), [1, 0]),
        ((512, 768), [1, 0]),
        ((301, 999), [1, 0]),
        (IMAGE, [0, 2, 3, 1]),
        ((1, 224, 224, 3), [0, 3, 1, 2]),
        ((1, 3, 224, 224), [0, 2, 3, 1]),
        ((2, 128, 12, 64), [0, 2, 1, 3]),
        ((2, 128, 12, 64), [0, 2, 3, 1]),
        ((1, 8, 7, 8, 7, 96), [0, 1, 3, 2, 4, 5]),
    ]:
        yield Case("Transpose", tensor(*shape), perm=permutation)
    for dtype in "uint8", "float16", "int64":
        yield Case("Transpose", tensor(512, 768, dtype=dtype))
    for shape, axis in ((3, 37), 1), (IMAGE, 1), (IMAGE, 3), ((20000, 1), 1), ((20000, 4), 1):
        yield Case("Concat", *[tensor(*shape)] * 3, axis=axis)
    for shape in (128, 2304), (20000, 3):
        yield Case("Split", tensor(*shape), axis=1, num_outputs=3, outputs=3)
    for axis, step in (1, 1), (3, 1), (3, 2), (2, 2):
        yield Case("Slice", tensor(*IMAGE), [1], [50], [axis], [step])
    yield Case("Slice", tensor(*IMAGE), [-1], [-99], [3], [-1])
    for mode in "constant", "reflect", "edge", "wrap":
        yield Case("Pad", tensor(*IMAGE), [0, 0, 1, 2, 0, 0, 1, 2], mode=mode)
    for shape in (1, 768), (256, 1):
        yield Case("Expand", tensor(*shape), [256, 768])
        yield Case("Tile", tensor(*shape), [16, 16])
    yield Case("Reshape", tensor(*IMAGE), [64, -1])
    yield from (Case(op, tensor(*IMAGE)) for op in ("Identity", "Flatten", "Shape"))
    yield from (Case("DepthToSpace", tensor(*IMAGE), blocksize=2, mode=m) for m in ("DCR", "CRD"))
    yield Case("SpaceToDepth", tensor(*IMAGE), blocksize=2)
    yield Case("Trilu", tensor(4, 256, 256))
    yield Case("EyeLike", tensor(256, 256))
    yield Case("ConstantOfShape", tensor(2, dtype="int64", low=400, high=401))
    yield Case("Range", np.int64(0), tensor(dtype="int64", low=9999, high=10000), np.int64(1))
    yield Case("ReverseSequence", tensor(100, 8, 128), indices(8, below=100))


def index() -> Iterator[Case]:
    yield Case("Gather", tensor(3, 37), indices(2, below=3))
    yield Case("Gather", tensor(8000, 384).constant, indices(256, below=8000))
    yield Case("Gather", tensor(50000), indices(50000, below=50000))
    yield Case("Gather", tensor(512, 768), indices(200, below=768), axis=1)
    for axis in 0, 1:
        x, places = tensor(256, 300), indices(256, 300, below=256)
        yield Case("GatherElements", x, places, axis=axis)
        yield Case("ScatterElements", x, places, x, axis=axis, reduction="add")
    yield Case("GatherND", tensor(256, 300), indices(20000, 2, below=256))
    yield Case("GatherND", tensor(64, 64, 128), indices(2000, 2, below=64))
    yield Case(
        "ScatterND", tensor(2000, 128), indices(50, 1, below=2000), tensor(50, 128), tolerance=None
    )
    for shape, k in (
        ((3, 37), 5),
        ((1, 50257), 50),
        ((64, 1000), 5),
        ((1, 8400), 300),
        ((4096, 8), 2),
    ):
        yield Case("TopK", tensor(*shape), [k], outputs=2)
    yield Case("TopK", tensor(16, 1000), [1000], outputs=2)
    yield from (Case("NonZero", tensor(256, 300, dtype=dtype)) for dtype in ("bool", "int64"))
    yield Case("Compress", tensor(5000, 16), tensor(5000, dtype="bool"), axis=0)
    yield Case("Compress", tensor(50000), tensor(50000, dtype="bool"))
    yield Case("Unique", indices(20000, below=500), outputs=4)
    yield Case("OneHot", indices(1000, below=100), 100, np.array([0, 1], np.float32))


def quantize() -> Iterator[Case]:
    scale, zero = np.float32(0.05), np.uint8(128)
    small: dict[str, Any] = {
        "low": -60,
        "high": 60,
        "dtype": "int8",
    }  # ONNX Runtime saturates on larger weights

    def requantized(op: str, x: Random, w: Random, **attributes: Any) -> Case:
        inputs = x, scale, zero, w, scale, np.int8(0), np.float32(3), zero
        return Case(op, *inputs, tolerance=0.01, **attributes)

    for shape in (3, 37), IMAGE:
        yield Case("QuantizeLinear", tensor(*shape), scale, zero)
        yield Case("DequantizeLinear", tensor(*shape, dtype="uint8", high=256), scale, zero)
        yield Case("DynamicQuantizeLinear", tensor(*shape), outputs=3)
    scales = tensor(64, low=0.02, high=0.1).constant
    yield Case("QuantizeLinear", tensor(*IMAGE), scales, np.zeros(64, np.int8))
    yield Case("DequantizeLinear", tensor(*IMAGE, dtype="int8"), scales)
    for rows in 1, 128:
        a, b = tensor(rows, 768, dtype="uint8", high=256), tensor(768, 768, **small).constant
        yield Case("MatMulInteger", a, b, zero)
        yield requantized("QLinearMatMul", a, b)
    x = tensor(*IMAGE, dtype="uint8", high=256)
    for shape, group in ((64, 64, 1, 1), 1), ((64, 64, 3, 3), 1), ((64, 1, 3, 3), 64):
        w = tensor(*shape, **small).constant
        yield requantized("QLinearConv", x, w, group=group)
    yield Case("ConvInteger", x, tensor(64, 64, 3, 3, dtype="uint8", high=60).constant, zero)


FAMILIES = {family.__name__: family for family in (copy, index, quantize)}
