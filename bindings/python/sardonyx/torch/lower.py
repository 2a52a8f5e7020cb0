"""One FX node at a time: whether the engine takes it, and what it becomes there."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from sardonyx.errors import Fail
from sardonyx.torch.graph import ELEMENT_TYPES, Graph, Unsupported, Value, require
from sardonyx.torch.lowerings import TABLE

_REASON = "sardonyx_reason"


def example(node: Node) -> Any:
    """The fake tensor, symbolic integer or list of them that tracing found for a node."""
    return node.meta.get("val")


def declared(size: Any) -> int | str:
    """A size as a number, or else as its formula. Unlike `int`, this adds no guard."""
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else str(size.node.expr)


def _arguments(node: Node) -> list[Any]:
    """Those of the schema, in order, with None for the ones that the lowering ignores."""
    if not hasattr(node.target, "_schema"):
        return list(node.args)
    arguments = []
    for place, formal in enumerate(node.target._schema.arguments):
        given = node.args[place] if place < len(node.args) else formal.default_value
        ignored = formal.name in TABLE[node.target].ignores
        arguments.append(None if ignored else node.kwargs.get(formal.name, given))
    return arguments


def inputs_read(node: Node) -> list[Node]:
    """The inputs that the engine reads, of a node that it takes."""
    found: list[Node] = []
    map_arg(_arguments(node), found.append)
    return found


def lower(graph: Graph, node: Node, value_of: Callable[[Node], Any]) -> Any:
    arguments = map_arg(_arguments(node), value_of)
    if node.target is operator.getitem:
        return operator.getitem(*arguments)
    first = next(result for result in _results(node) if result is not None)
    graph.dtype = getattr(first, "dtype", torch.int64)
    return TABLE[node.target].build(graph, *arguments)


def reason_left(node: Node) -> str | None:
    """Why a call stays in PyTorch, or None if the engine takes it."""
    if node.target is operator.getitem:
        source = node.args[0]
        return reason_left(source) if source.op == "call_function" else "its list is an input"
    if _REASON not in node.meta:
        try:
            _try_lowering(node)
            node.meta[_REASON] = None
        except (Unsupported, Fail, ArithmeticError) as error:
            node.meta[_REASON] = str(error)
    reason: str | None = node.meta[_REASON]
    return reason


def is_taken(node: Node) -> bool:
    return node.op == "call_function" and reason_left(node) is None


def _results(node: Node) -> list[Any]:
    found = example(node)
    return list(found) if isinstance(found, list | tuple) else [found]


def _type_of(fake: Any) -> tuple[Any, list[int | str]]:
    """The dtype and shape under which a traced value would cross to the engine."""
    require(isinstance(fake, torch.Tensor | torch.SymInt), f"it has a {type(fake).__name__}")
    require(not has_free_unbacked_symbols(fake), "a size depends on the data")
    if isinstance(fake, torch.SymInt):
        return torch.int64, []
    require(fake.dtype in ELEMENT_TYPES, f"it has elements of {fake.dtype}")
    require(fake.device.type == "cpu", f"it has a tensor on {fake.device}")
    require(fake.layout == torch.strided and not fake.is_neg(), "it has no plain array")
    return fake.dtype, [declared(size) for size in fake.shape]


def _try_lowering(node: Node) -> None:
    """Lowers a node in a graph of its own, and holds the results to PyTorch's types."""
    require(node.target in TABLE, "it has no lowering")
    wanted = {i: _type_of(fake) for i, fake in enumerate(_results(node)) if fake is not None}
    require(wanted, "it has no results")
    graph = Graph()
    built = lower(graph, node, lambda source: graph.input(*_type_of(example(source))))
    results = [built] if isinstance(built, Value) else built
    for place, (dtype, shape) in wanted.items():
        value = results[place]
        same_sizes = value.rank == len(shape) and all(
            ours in (None, theirs) or isinstance(theirs, str)
            for ours, theirs in zip(value.shape, shape, strict=True)
        )
        require(value.dtype == dtype and same_sizes, "the engine would give it another type")
