"""Elementwise functions, casts, reductions, norms, random numbers and signals."""

from collections.abc import Iterator

import numpy as np
from onnx import helper

from bench.sweep.case import Case, indices, tensor, weights

SMALL, MEDIUM, LARGE = (3, 37), (129, 383), (1, 64, 112, 112)
IMAGE = (1, 64, 56, 56)


def unary() -> Iterator[Case]:
    for op in "Relu", "Sigmoid", "Tanh", "Gelu", "Exp":
        yield from (Case(op, tensor(*shape)) for shape in (SMALL, MEDIUM, LARGE))
    anywhere = """Abs Neg Sign Floor Ceil Round Reciprocal Erf Sin Cos Tan Atan Sinh Cosh Asinh
        IsNaN IsInf LeakyRelu ThresholdedRelu Shrink Elu Selu Celu HardSigmoid HardSwish
        Softplus Softsign Mish"""
    yield from (Case(op, tensor(*MEDIUM)) for op in anywhere.split())
    for op in "Sqrt", "Log", "Asin", "Acos", "Atanh":
        yield Case(op, tensor(*MEDIUM, low=0.01, high=0.99))
    yield Case("Acosh", tensor(*MEDIUM, low=1))
    yield Case("Gelu", tensor(*MEDIUM), approximate="tanh")
    for op in "Sqrt", "Exp", "Log", "Tanh", "Sigmoid", "Sin", "Relu":
        yield Case(op, tensor(*MEDIUM, dtype="float64", low=0.1))
    for op in "Relu", "Sigmoid":
        yield Case(op, tensor(*MEDIUM, dtype="float16"), tolerance=2e-3)
    for op in "Abs", "Neg", "Sign", "BitwiseNot":
        yield from (Case(op, tensor(*MEDIUM, dtype=dtype)) for dtype in ("int32", "int64"))
    yield Case("Not", tensor(*LARGE, dtype="bool"))
    for dtype in "float32", "int64", "uint8":
        yield Case("Clip", tensor(*IMAGE, dtype=dtype), np.array(0, dtype), np.array(2, dtype))


def binary() -> Iterator[Case]:
    yield from (Case("Add", tensor(*shape), tensor(*shape)) for shape in (SMALL, MEDIUM, LARGE))
    for left, right in [
        (IMAGE, ()),
        (IMAGE, (64, 1, 1)),
        ((8, 512, 7, 7), (512, 1, 1)),
        ((128, 768), (768,)),
        ((224, 224, 3), (3,)),
        ((50000, 4), (50000, 1)),
        ((500, 1), (301,)),
        ((2, 12, 128, 128), (2, 1, 1, 128)),
        ((300, 1, 2), (200, 2)),
        ((5000, 3, 2), (5000, 1, 2)),
    ]:
        yield Case("Mul", tensor(*left), tensor(*right))
    for dtype in "float32", "float64", "int32", "int64":
        x, y = tensor(*MEDIUM, dtype=dtype, high=99), tensor(*MEDIUM, dtype=dtype, low=1, high=9)
        yield from (Case(op, x, y) for op in ("Sub", "Mul", "Div", "Max", "Equal", "Less"))
        yield Case("Mod", x, y, fmod=int(dtype.startswith("float")))
        yield Case("Div", x, np.array(7, dtype))
        yield Case("Where", tensor(*MEDIUM, dtype="bool"), x, y)
    for dtype in "float16", "uint8":
        yield Case("Add", *[tensor(*IMAGE, dtype=dtype)] * 2, tolerance=2e-3)
    for exponent in 2, 3, 0.5, 1.7:
        yield Case("Pow", tensor(*MEDIUM, low=0.1), tensor(low=exponent, high=exponent).constant)
    yield Case("Pow", tensor(*MEDIUM, low=0.1), tensor(*MEDIUM))
    yield Case("Greater", tensor(*IMAGE), np.float32(0))
    yield Case("Where", tensor(128, 128, dtype="bool"), tensor(12, 128, 128), np.float32(-1e4))
    yield Case("PRelu", tensor(*IMAGE), weights(64, 1, 1))
    yield from (Case(op, *[tensor(*MEDIUM)] * 4) for op in ("Sum", "Mean", "Min"))
    yield from (Case(op, *[tensor(*LARGE, dtype="bool")] * 2) for op in ("And", "Xor"))
    yield Case("BitwiseAnd", *[tensor(*MEDIUM, dtype="int32")] * 2)
    for direction in "LEFT", "RIGHT":
        yield Case("BitShift", *[tensor(*MEDIUM, dtype="uint32")] * 2, direction=direction)


def cast() -> Iterator[Case]:
    pairs = """float32>float16 float16>float32 float32>float64 float64>float32 float32>int32
        float32>int64 int64>float32 int32>float32 uint8>float32 float32>uint8 bool>float32
        float32>bool int64>int32 int32>int64 int64>bool bool>int64 int64>float64 uint8>int8
        int64>float16"""
    for source, target in (pair.split(">") for pair in pairs.split()):
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        yield Case("Cast", tensor(*IMAGE, dtype=source, low=0, high=99), to=to)
    yield Case("Cast", tensor(1000, dtype="int64", high=9999), to=8)
    yield Case("Cast", tensor(1000, dtype="str", high=9999), to=1)


def reduce() -> Iterator[Case]:
    layouts = [
        (SMALL, [1]),
        ((512, 768), [1]),
        ((512, 768), [0]),
        ((512, 768), [0, 1]),
        ((50000, 3), [1]),
        ((50000, 3), [0]),
        ((8, 128, 384), [1]),
        ((1, 1280, 7, 7), [2, 3]),
        ((1, 7, 7, 1280), [1, 2]),
        ((8, 32, 28, 28), [0, 2, 3]),
    ]
    for op in "ReduceSum", "ReduceMean", "ReduceMax":
        yield from (Case(op, tensor(*shape, low=-1), axes) for shape, axes in layouts)
    for op in "Prod", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp":
        for shape, axes in layouts[:3]:
            yield Case(f"Reduce{op}", tensor(*shape, low=0.99, high=1.01), axes)
    for dtype in "float64", "int32", "int64":
        yield from (
            Case(op, tensor(512, 768, dtype=dtype), [1]) for op in ("ReduceSum", "ReduceMax")
        )
    for shape, axis in (SMALL, 1), ((1, 50257), 1), ((10000, 10), 1), ((1, 21, 128, 128), 1):
        yield Case("ArgMax", tensor(*shape), axis=axis)
    yield Case("ArgMin", tensor(*MEDIUM, dtype="int64"), axis=0)
    for dtype in "float32", "int64":
        yield from (Case("CumSum", tensor(*MEDIUM, dtype=dtype), axis) for axis in (0, 1))
    yield Case("CumSum", tensor(100000, low=0), 0)


def normalize() -> Iterator[Case]:
    rows = [SMALL, (1, 50257), (12, 128, 128), (12, 197, 197), (20000, 2), (8000, 21)]
    for op in "Softmax", "LogSoftmax":
        yield from (Case(op, tensor(*shape)) for shape in rows)
        yield Case(op, tensor(1, 21, 64, 64), axis=1)
        yield Case(op, tensor(*MEDIUM, dtype="float64"))
    yield Case("Hardmax", tensor(*MEDIUM))
    for shape in SMALL, (16, 384), (128, 768), (3136, 96), (5000, 6):
        yield Case("LayerNormalization", tensor(*shape), weights(shape[1]), weights(shape[1]))
        yield Case("RMSNormalization", tensor(*shape), weights(shape[1]))
    for image in (1, 8, 5, 5), IMAGE, (4, 320, 16, 16):
        x, scale = tensor(*image), tensor(image[1], low=1).constant
        yield Case("BatchNormalization", x, scale, scale, scale, scale)
        yield Case("InstanceNormalization", x, scale, scale)
        yield Case("GroupNormalization", x, scale, scale, num_groups=4)
    yield Case("MeanVarianceNormalization", tensor(*IMAGE))
    yield from (Case("LpNormalization", tensor(*shape)) for shape in (SMALL, MEDIUM))
    yield Case("LRN", tensor(*IMAGE), size=5)
    for op in "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss":
        yield Case(op, tensor(256, 1000), indices(256, below=1000), opset=13)


def signal() -> Iterator[Case]:
    for op in "RandomUniformLike", "RandomNormalLike", "Bernoulli":
        yield Case(op, tensor(*MEDIUM, low=0, high=1), opset=21, tolerance=None)
    yield Case("Multinomial", tensor(16, 1000), sample_size=8, opset=21, tolerance=None)
    yield Case("Dropout", tensor(*MEDIUM), np.float32(0.1), np.True_, tolerance=None)
    yield from (
        Case("Det", tensor(*shape, low=-0.5, high=0.5)) for shape in ((1000, 3, 3), (64, 64))
    )
    for shape in (1, 16, 2), (1, 4096, 2), (64, 512, 1), (64, 400, 1), (8, 1009, 2):
        yield Case("DFT", tensor(*shape), tolerance=1e-3)
    yield Case("STFT", tensor(1, 16000, 1), 160, weights(400), 400, tolerance=1e-3)
    yield Case("HannWindow", tensor(dtype="int64", low=400, high=401))


FAMILIES = {family.__name__: family for family in (unary, binary, cast, reduce, normalize, signal)}
