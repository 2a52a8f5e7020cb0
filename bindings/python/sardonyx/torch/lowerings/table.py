"""A lowering takes the graph and all the arguments of its operator's schema, in order::

    @lowers(aten.tanh_backward.default)
    def tanh_backward(g: Graph, dy: Value, y: Value) -> Value:
        return dy * (1 - y * y)

It need not check what the engine checks: a node that the engine refuses, or whose results get
another dtype or shape than PyTorch gives them, stays in PyTorch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

aten = torch.ops.aten
Build = TypeVar("Build", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowering:
    build: Callable[..., Any]
    ignores: tuple[str, ...]
    """Arguments that it gets as None. The forward pass need not compute them."""


TABLE: dict[Any, Lowering] = {}

DECOMPOSED = [
    aten._safe_softmax,
    aten.hardsigmoid_backward,
    aten.hardswish_backward,
    aten.leaky_relu_backward,
    aten.native_dropout_backward,
    aten.silu_backward,
    aten.stack,
    aten.unbind,
]
"""PyTorch's own decompositions spell these in operators of the table."""


def lowers(*operators: Any, ignores: tuple[str, ...] = ()) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        TABLE.update(dict.fromkeys(operators, Lowering(build, ignores)))
        return build

    return register
