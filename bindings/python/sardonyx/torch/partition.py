"""Rewrites an FX graph so that each run of nodes that the engine takes is one call.

Three rules keep PyTorch's strides and aliases without copying for their sake:

- A view that PyTorch reads is made by PyTorch, from its base.
- Any other result comes with the strides that tracing gave it.
- Except one that is only saved for the backward pass. It stays as the engine has it, which for
  an image is channels-last.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule, Node

from sardonyx.torch.layout import in_order, traced_order
from sardonyx.torch.lower import example, inputs_read, is_taken
from sardonyx.torch.segment import Context, Segment

aten = torch.ops.aten


@dataclass
class Saved:
    """What a forward graph and its backward graph agree on. Their nodes share names."""

    first: int = 0
    """Where the saved values start among the forward graph's outputs."""
    unread: set[str] = field(default_factory=set)
    relaid: set[str] = field(default_factory=set)
    """Those that may lack their traced strides."""


def unread_inputs(module: GraphModule) -> set[str]:
    """The tensors that are passed only to lowerings that ignore them."""
    return {
        node.name
        for node in module.graph.find_nodes(op="placeholder")
        if isinstance(example(node), torch.Tensor)
        and all(is_taken(user) and node not in inputs_read(user) for user in node.users)
    }


def mutates(node: Node) -> bool:
    return hasattr(node.target, "_schema") and bool(node.target._schema.is_mutable)


def _is_replayed(node: Node) -> bool:
    """Whether PyTorch makes it for nothing: a view, or an integer."""
    if node.target is operator.getitem:
        return _is_replayed(node.args[0])
    is_view = getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default
    return is_view or isinstance(example(node), torch.SymInt)


def _without_detach(node: Node) -> Node:
    return _without_detach(node.args[0]) if node.target is aten.detach.default else node


def _nothing() -> Any:
    return torch.empty(0)


def _callable(segment: Segment) -> Callable[..., list[Any]]:
    def run_on_sardonyx(*arguments: Any) -> list[Any]:
        return segment.run(arguments)

    return run_on_sardonyx


class _Rewriter:
    def __init__(self, module: GraphModule, context: Context, saved: Saved) -> None:
        self.graph = torch.fx.Graph()
        self._context = context
        self._saved = saved
        self._copies: dict[Node, Node] = {}
        self._pending: dict[Node, None] = {}

        outputs = list(module.graph.output_node().args[0])
        first = saved.first if context.kind == "forward" else len(outputs)
        self._results = outputs[:first]
        self._kept = {node: _without_detach(node) for node in outputs[first:]}
        self._kept_in_order = outputs[first:]
        self._returned = {node for node in self._results if isinstance(node, Node)}
        self._kept_sources = {
            source for node, source in self._kept.items() if node.name not in saved.unread
        }
        # A saved tensor's `detach` is left out, as it would count as a view that PyTorch reads.
        self._dropped: set[Node] = {module.graph.output_node()}
        for node in reversed(module.graph.nodes):
            only_saved = node not in self._returned and self._dropped.issuperset(node.users)
            if node.target is aten.detach.default and only_saved:
                self._dropped.add(node)

    def add(self, node: Node) -> None:
        if node in self._dropped:
            return
        if is_taken(node):
            self._pending[node] = None
            return
        # A node that needs nothing from the pending run goes before it, and does not split it.
        if mutates(node) or any(source in self._pending for source in node.all_input_nodes):
            self._flush()
        self._copy(node)

    def finish(self) -> None:
        self._flush()
        outputs = [self._traced(node) if isinstance(node, Node) else node for node in self._results]
        for node in self._kept_in_order:
            if node.name in self._saved.unread:
                outputs.append(self.graph.call_function(_nothing))
            else:
                outputs.append(self._copies[self._kept[node]])
        self.graph.output(tuple(outputs))

    def _traced(self, node: Node) -> Node:
        """The copy of a node, with the strides that PyTorch's operators were traced with."""
        copy = self._copies[node]
        if node.op == "placeholder" and node.name in self._saved.relaid:
            return self.graph.call_function(in_order, (copy, traced_order(example(node))))
        return copy

    def _copy(self, node: Node) -> None:
        self._copies[node] = self.graph.node_copy(node, self._traced)

    def _flush(self) -> None:
        pending, self._pending = self._pending, {}
        read_by_pytorch = {
            node
            for node in pending
            if node in self._returned
            or any(user not in pending and user not in self._dropped for user in node.users)
        }
        replayed: list[Node] = []
        outputs: dict[Node, bool] = {}
        computed: set[Node] = set()
        for node in reversed(pending):
            if node in read_by_pytorch or node in self._kept_sources:
                if _is_replayed(node):
                    replayed.append(node)
                    read_by_pytorch.update(node.all_input_nodes)
                else:
                    outputs[node] = node not in read_by_pytorch
                    computed.add(node)
            if node in computed:
                computed.update(node.all_input_nodes)

        if outputs:
            segment = Segment(
                [node for node in pending if node in computed], outputs, self._context
            )
            arguments = tuple(self._copies[source] for source in segment.inputs)
            call = self.graph.call_function(_callable(segment), arguments)
            for place, node in enumerate(outputs):
                self._copies[node] = self.graph.call_function(operator.getitem, (call, place))
        self._saved.relaid.update(
            node.name for node, source in self._kept.items() if outputs.get(source)
        )
        for node in reversed(replayed):
            self._copy(node)


def partition(module: GraphModule, context: Context, saved: Saved) -> GraphModule:
    rewriter = _Rewriter(module, context, saved)
    for node in module.graph.nodes:
        rewriter.add(node)
    rewriter.finish()
    return GraphModule(module, rewriter.graph)
