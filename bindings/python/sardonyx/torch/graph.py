"""The engine's graph builder, in the form in which lowerings write their expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sardonyx import _core

OPSET = 23
ELEMENT_TYPES = {torch.float32: 1, torch.int32: 6, torch.int64: 7, torch.bool: 9}
_TORCH_DTYPES = {number: dtype for dtype, number in ELEMENT_TYPES.items()}
_ABSENT = -1


class Unsupported(Exception):
    """Leaves a node in PyTorch. Its message is the reason that `explain` gives."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


class Value:
    """A tensor of the graph. A symbolic integer is an int64 of rank 0."""

    def __init__(self, graph: Graph, number: int) -> None:
        self.graph = graph
        self.number = number

    @property
    def dtype(self) -> Any:
        return _TORCH_DTYPES[self.graph.builder.dtype(self.number)]

    @property
    def shape(self) -> list[int | None]:
        """None for a size that only a run knows."""
        return self.graph.builder.shape(self.number)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def size(self, axis: int) -> Size:
        known = self.shape[axis]
        if known is not None:
            return known
        return self.graph.op("Gather", self.graph.op("Shape", self), self.graph.tensor(axis))

    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    def apply(self, op_type: str, *others: Operand, **attributes: Any) -> Value:
        """An operator on this and other operands, which take its dtype."""
        operands = (self.graph.tensor(other, self.dtype) for other in others)
        return self.graph.op(op_type, self, *operands, **attributes)

    def __add__(self, other: Operand) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self if other == 1 else self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("Div", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.graph.tensor(other, self.dtype) - self

    __radd__ = __add__
    __rmul__ = __mul__

    def unless(self, condition: Value, other: Operand) -> Value:
        return self.graph.op("Where", condition, self.graph.tensor(other, self.dtype), self)

    def transpose(self, order: Sequence[int]) -> Value:
        return self if list(order) == sorted(order) else self.apply("Transpose", perm=list(order))

    def reshape(self, sizes: Sequence[Size]) -> Value:
        return self.graph.op("Reshape", self, self.graph.ints(sizes), allowzero=1)

    def expand(self, sizes: Sequence[Size]) -> Value:
        return self.graph.op("Expand", self, self.graph.ints(sizes))

    def unsqueeze(self, *axes: int) -> Value:
        return self.graph.op("Unsqueeze", self, self.graph.ints(axes)) if axes else self

    def reduce(self, op_type: str, axes: Sequence[int], keep: bool = False) -> Value:
        return self.graph.op(op_type, self, self.graph.ints(axes), keepdims=keep) if axes else self


Size = int | Value
Operand = float | Value


class Graph:
    def __init__(self) -> None:
        self.builder = _core.GraphBuilder(OPSET)
        self.dtype: Any = None
        """What PyTorch gives the first result of the node that is being lowered."""

    def input(self, dtype: Any, shape: Sequence[int | str]) -> Value:
        return Value(self, self.builder.input(ELEMENT_TYPES[dtype], shape))

    def constant(self, array: Any) -> Value:
        return Value(self, self.builder.constant(array))

    def tensor(self, operand: Any, dtype: Any = torch.int64) -> Value:
        """A value, a number or a list of numbers, converted to `dtype`."""
        if isinstance(operand, Value):
            same = operand.dtype == dtype
            return operand if same else operand.apply("Cast", to=ELEMENT_TYPES[dtype])
        require(not isinstance(operand, complex), "it has a complex operand")
        with np.errstate(over="raise"):
            return self.constant(np.array(operand, _core.numpy_dtype(ELEMENT_TYPES[dtype])))

    def ints(self, items: Sequence[Size]) -> Value:
        if all(isinstance(item, int) for item in items):
            return self.tensor(items)
        return self.op("Concat", *(self.tensor(item).unsqueeze(0) for item in items), axis=0)

    def full(self, sizes: Sequence[Size], fill: Operand) -> Value:
        return self.tensor(fill, self.dtype).expand(sizes)

    def op(self, op_type: str, *inputs: Value | None, **attributes: Any) -> Value:
        return self.ops(1, op_type, *inputs, **attributes)[0]

    def ops(
        self, count: int, op_type: str, *inputs: Value | None, **attributes: Any
    ) -> list[Value]:
        numbers = self.builder.add(op_type, _numbers(inputs), _settled(attributes), count)
        return [Value(self, number) for number in numbers]

    def gradients(
        self, seed: Value, op_type: str, *inputs: Value | None, **attributes: Any
    ) -> list[Value | None]:
        """The gradient of each input of an operator, given that of its result."""
        found = self.builder.gradients(op_type, _numbers(inputs), _settled(attributes), seed.number)
        return [None if number == _ABSENT else Value(self, number) for number in found]


def _numbers(inputs: Sequence[Value | None]) -> list[int]:
    return [_ABSENT if value is None else value.number for value in inputs]


def _settled(attributes: dict[str, Any]) -> dict[str, Any]:
    for name, value in attributes.items():
        items = value if isinstance(value, list) else [value]
        require(not any(isinstance(item, Value) for item in items), f"its {name} is symbolic")
    return {
        name: int(value) if isinstance(value, bool) else value
        for name, value in attributes.items()
        if value is not None
    }
