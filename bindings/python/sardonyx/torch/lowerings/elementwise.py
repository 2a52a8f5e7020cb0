"""Arithmetic, comparisons and activations. Operands take the dtype that PyTorch promotes to."""

import math
import operator
from typing import Any

import torch

from sardonyx.torch.graph import Graph, Operand, Value, require
from sardonyx.torch.lowerings.table import aten, lowers

_FUNCTIONS = {
    "Abs": [aten.abs.default],
    "Add": [operator.add],
    "Cos": [aten.cos.default],
    "Div": [aten.div.Tensor, aten.div.Scalar],
    "Erf": [aten.erf.default],
    "Exp": [aten.exp.default],
    "HardSwish": [aten.hardswish.default],
    "Log": [aten.log.default],
    "Max": [aten.maximum.default],
    "Min": [aten.minimum.default],
    "Mul": [aten.mul.Tensor, aten.mul.Scalar, operator.mul],
    "Neg": [aten.neg.default],
    "Reciprocal": [aten.reciprocal.default],
    "Relu": [aten.relu.default],
    "Sigmoid": [aten.sigmoid.default],
    "Sin": [aten.sin.default],
    "Sqrt": [aten.sqrt.default],
    "Sub": [operator.sub],
    "Tanh": [aten.tanh.default],
}
_LOGIC = {
    "And": [aten.logical_and.default, aten.bitwise_and.Tensor],
    "Or": [aten.logical_or.default, aten.bitwise_or.Tensor],
    "Not": [aten.logical_not.default, aten.bitwise_not.default],
}
_COMPARISONS = {
    "Equal": aten.eq,
    "Less": aten.lt,
    "LessOrEqual": aten.le,
    "Greater": aten.gt,
    "GreaterOrEqual": aten.ge,
}


def _promoted(g: Graph, *operands: Operand) -> list[Value]:
    require(g.dtype != torch.bool, "it is arithmetic on bools")
    return [g.tensor(operand, g.dtype) for operand in operands]


def _function(op_type: str) -> Any:
    return lambda g, *operands: g.op(op_type, *_promoted(g, *operands))


def _logic(op_type: str) -> Any:
    return lambda g, *operands: g.op(op_type, *(g.tensor(each, torch.bool) for each in operands))


def _comparison(op_type: str) -> Any:
    def compare(g: Graph, a: Value, b: Operand) -> Value:
        other = b.dtype if isinstance(b, Value) else type(b)
        dtype = torch.float32 if {a.dtype, other} & {torch.float32, float} else torch.int64
        return g.tensor(a, dtype).apply(op_type, b)

    return compare


for _name, _operators in _FUNCTIONS.items():
    lowers(*_operators)(_function(_name))
for _name, _operators in _LOGIC.items():
    lowers(*_operators)(_logic(_name))
for _name, _packet in _COMPARISONS.items():
    lowers(_packet.Tensor, _packet.Scalar)(_comparison(_name))


@lowers(aten.ne.Tensor, aten.ne.Scalar)
def not_equal(g: Graph, a: Value, b: Operand) -> Value:
    return g.op("Not", _comparison("Equal")(g, a, b))


@lowers(aten.add.Tensor, aten.add.Scalar)
def add(g: Graph, a: Value, b: Operand, alpha: Operand) -> Value:
    a, b = _promoted(g, a, b)
    return a + b * alpha


@lowers(aten.sub.Tensor, aten.sub.Scalar)
def subtract(g: Graph, a: Value, b: Operand, alpha: Operand) -> Value:
    a, b = _promoted(g, a, b)
    return a - b * alpha


@lowers(aten.rsub.Tensor, aten.rsub.Scalar)
def subtract_from(g: Graph, a: Value, b: Any, alpha: Operand) -> Value:
    return subtract(g, b, a, alpha)


@lowers(aten.sgn.default)
def sign(g: Graph, x: Value) -> Value:
    """Unlike ONNX's, it is zero for NaN."""
    return g.tensor(x.apply("Greater", 0), g.dtype) - x.apply("Less", 0)


@lowers(aten.rsqrt.default)
def rsqrt(g: Graph, x: Value) -> Value:
    return g.tensor(x, g.dtype).apply("Sqrt").apply("Reciprocal")


@lowers(aten.pow.Tensor_Scalar)
def power(g: Graph, x: Value, exponent: Operand) -> Value:
    require(g.dtype == torch.float32, "it is a power of integers")
    x = g.tensor(x, g.dtype)
    # PyTorch takes roots here, which differ from powers at minus infinity and minus zero.
    if exponent in (0.5, -0.5):
        return x.apply("Sqrt") if exponent == 0.5 else rsqrt(g, x)
    return x.apply("Pow", exponent)


@lowers(aten.where.self)
def where(g: Graph, condition: Value, a: Value, b: Value) -> Value:
    return g.tensor(b, g.dtype).unless(condition, a)


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(g: Graph, x: Value, mask: Value, fill: Operand) -> Value:
    return x.unless(mask, fill)


@lowers(aten.clamp.default, aten.hardtanh.default)
def clamp(g: Graph, x: Value, *bounds: Any) -> Value:
    require(not any(isinstance(b, float) and math.isnan(b) for b in bounds), "a bound is NaN")
    limits = (None if bound is None else g.tensor(bound, g.dtype) for bound in bounds)
    return g.op("Clip", *_promoted(g, x), *limits)


@lowers(aten.hardtanh_backward.default)
def hardtanh_backward(g: Graph, dy: Value, x: Value, low: float, high: float) -> Value:
    return g.tensor(0, g.dtype).unless(
        x.apply("Greater", low).apply("And", x.apply("Less", high)), dy
    )


@lowers(aten.threshold_backward.default)
def threshold_backward(g: Graph, dy: Value, x: Value, threshold: float) -> Value:
    return dy.unless(x.apply("LessOrEqual", threshold), 0)


@lowers(aten.leaky_relu.default)
def leaky_relu(g: Graph, x: Value, slope: float) -> Value:
    return x.apply("LeakyRelu", alpha=slope * 1.0)


@lowers(aten.hardsigmoid.default)
def hardsigmoid(g: Graph, x: Value) -> Value:
    return x.apply("HardSigmoid", alpha=1 / 6, beta=0.5)


@lowers(aten.silu.default)
def silu(g: Graph, x: Value) -> Value:
    return x * x.apply("Sigmoid")


@lowers(aten.gelu.default)
def gelu(g: Graph, x: Value, approximate: str) -> Value:
    return x.apply("Gelu", approximate=approximate)


@lowers(aten.gelu_backward.default)
def gelu_backward(g: Graph, dy: Value, x: Value, approximate: str) -> Value | None:
    return g.gradients(dy, "Gelu", x, approximate=approximate)[0]


@lowers(aten.tanh_backward.default)
def tanh_backward(g: Graph, dy: Value, y: Value) -> Value:
    return dy * (1 - y * y)


@lowers(aten.sigmoid_backward.default)
def sigmoid_backward(g: Graph, dy: Value, y: Value) -> Value:
    return dy * y * (1 - y)
