"""Sums, means and softmax."""

from typing import Any

import torch

from sardonyx.torch.graph import Graph, Value, require
from sardonyx.torch.lowerings.table import aten, lowers


def _reduce(g: Graph, op_type: str, x: Value, axes: list[int] | None, keep: bool) -> Value:
    require(g.dtype != torch.bool and 0 not in x.shape, "it reduces bools or an empty tensor")
    return g.tensor(x, g.dtype).reduce(op_type, axes or range(x.rank), keep)


lowers(aten.sum.default)(lambda g, x, _: _reduce(g, "ReduceSum", x, None, False))
lowers(aten.mean.default)(lambda g, x, _: _reduce(g, "ReduceMean", x, None, False))
lowers(aten.sum.dim_IntList)(lambda g, x, axes, keep, _: _reduce(g, "ReduceSum", x, axes, keep))
lowers(aten.mean.dim)(lambda g, x, axes, keep, _: _reduce(g, "ReduceMean", x, axes, keep))


@lowers(aten.cumsum.default)
def cumsum(g: Graph, x: Value, axis: int, _: Any) -> Value:
    return g.op("CumSum", g.tensor(x, g.dtype), g.tensor(axis))


@lowers(aten._softmax.default)
def softmax(g: Graph, x: Value, axis: int, _: bool) -> Value:
    return x.apply("Softmax", axis=axis)


@lowers(aten._log_softmax.default)
def log_softmax(g: Graph, x: Value, axis: int, _: bool) -> Value:
    return x.apply("LogSoftmax", axis=axis)


@lowers(aten._softmax_backward_data.default)
def softmax_backward(g: Graph, dy: Value, y: Value, axis: int, _: Any) -> Value:
    return y * (dy - (dy * y).reduce("ReduceSum", [axis], keep=True))


@lowers(aten._log_softmax_backward_data.default)
def log_softmax_backward(g: Graph, dy: Value, y: Value, axis: int, _: Any) -> Value:
    return dy - y.apply("Exp") * dy.reduce("ReduceSum", [axis], keep=True)
