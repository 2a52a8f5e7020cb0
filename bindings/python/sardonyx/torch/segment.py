"""A run of FX nodes as one graph of the engine, which is compiled when it is first called."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.fx import Node, map_arg
from torch.utils.dlpack import to_dlpack

from sardonyx import _core
from sardonyx.errors import InvalidArgument
from sardonyx.torch.graph import Graph, Value
from sardonyx.torch.layout import Order, as_dense, inverse, traced_order
from sardonyx.torch.lower import declared, example, inputs_read, lower
from sardonyx.torch.report import Report
from sardonyx.torch.threads import dismiss_pytorch_workers

BASELINE_TOLERANCE = 1e-3


@dataclass
class Context:
    """What the segments of one FX graph share."""

    kind: str
    report: Report
    checks_baseline: bool
    dumps_graph: bool
    frozen: set[Node] = field(default_factory=set)
    """The inputs that become constants."""


@dataclass
class _Program:
    graph: _core.CompiledGraph
    permutations: list[Order]
    frozen: list[Any]
    """Kept so that no other tensors come to lie at their addresses."""


class Segment:
    def __init__(self, nodes: list[Node], outputs: dict[Node, bool], context: Context) -> None:
        """`outputs` tells of each whether it may have other strides than tracing gave it."""
        self._nodes = nodes
        self._outputs = outputs
        self._context = context
        inner = set(nodes)
        sources = (source for node in nodes for source in node.all_input_nodes)
        self.inputs = [source for source in dict.fromkeys(sources) if source not in inner]

        read = {source for node in nodes for source in inputs_read(node)}
        self._tensors: list[int] = []
        self._frozen: list[int] = []
        self._integers: list[int] = []
        for place, source in enumerate(self.inputs):
            if source in context.frozen and source in read:
                self._frozen.append(place)
            elif source in read:
                is_tensor = isinstance(example(source), torch.Tensor)
                (self._tensors if is_tensor else self._integers).append(place)
        self._programs: dict[tuple[Any, ...], _Program] = {}

    def run(self, arguments: tuple[Any, ...]) -> list[Any]:
        dense = [as_dense(arguments[place]) for place in self._tensors]
        orders = [order for _, order in dense]
        threads = torch.get_num_threads()
        key = (threads, *orders, *(arguments[place].data_ptr() for place in self._frozen))
        program = self._programs.get(key)
        if program is None:
            program = self._programs[key] = self._compile(arguments, orders, threads)

        feeds = [to_dlpack(tensor) for tensor, _ in dense]
        feeds += [np.array(arguments[place], np.int64) for place in self._integers]
        if threads > 1:
            dismiss_pytorch_workers()
        try:
            arrays = program.graph.run(feeds)
        except InvalidArgument:
            self._run_in_pytorch(arguments)  # which raises the error that its callers expect
            raise
        self._context.report.runs[self._context.kind] += 1
        # Transposed by NumPy, a result is no view to autograd, and may be changed in place.
        results = [
            torch.from_numpy(array.transpose(permutation) if permutation else array)
            for array, permutation in zip(arrays, program.permutations, strict=True)
        ]
        if self._context.checks_baseline:
            self._check(results, self._run_in_pytorch(arguments))
        return results

    def _add_inputs(self, graph: Graph, orders: list[Order]) -> dict[Node, Any]:
        """An integer that is the size of an input is read from there, so shapes can be proved."""
        values: dict[Node, Any] = {}
        axes: dict[int | str, tuple[Value, int]] = {}
        for place, order in zip(self._tensors, orders, strict=True):
            fake = example(self.inputs[place])
            shape = [declared(size) for size in fake.shape]
            stored = graph.input(fake.dtype, [shape[axis] for axis in order] or shape)
            values[self.inputs[place]] = stored.transpose(inverse(order))
            for axis, size in enumerate([shape[axis] for axis in order] or shape):
                axes.setdefault(size, (stored, axis))
        for place in self._integers:
            fed = graph.input(torch.int64, [])
            tensor, axis = axes.get(declared(example(self.inputs[place])), (None, 0))
            values[self.inputs[place]] = graph.tensor(tensor.size(axis)) if tensor else fed
        return values

    def _compile(self, arguments: tuple[Any, ...], orders: list[Order], threads: int) -> _Program:
        graph = Graph()
        values = self._add_inputs(graph, orders)
        for place in self._frozen:
            values[self.inputs[place]] = graph.constant(to_dlpack(arguments[place].contiguous()))
        for node in self._nodes:
            values[node] = lower(graph, node, values.__getitem__)

        outputs, undone = [], []
        for node, any_layout in self._outputs.items():
            order = () if any_layout else traced_order(example(node))
            outputs.append((values[node].transpose(order).number, any_layout))
            undone.append(inverse(order))
        compiled = graph.builder.compile(outputs, threads)
        self._context.report.compilations += 1
        if self._context.dumps_graph:
            print(compiled.describe(), file=sys.stderr)
        permutations = [
            tuple(owed) or own for owed, own in zip(compiled.permutations(), undone, strict=True)
        ]
        return _Program(compiled, permutations, [arguments[i].detach() for i in self._frozen])

    def _run_in_pytorch(self, arguments: tuple[Any, ...]) -> list[Any]:
        values = dict(zip(self.inputs, arguments, strict=True))
        for node in self._nodes:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            # Saved tensors may lack the strides that a view of them was traced with.
            is_view = node.target is torch.ops.aten.view.default
            values[node] = (torch.reshape if is_view else node.target)(*args, **kwargs)
        return [values[node] for node in self._outputs]

    def _check(self, results: list[Any], baseline: list[Any]) -> None:
        for node, actual, expected in zip(self._outputs, results, baseline, strict=True):
            tolerance = scale = 0.0
            if expected.is_floating_point() and expected.numel() > 0:
                tolerance = BASELINE_TOLERANCE
                scale = float(expected.nan_to_num(0, 0, 0).abs().mean().clamp(min=0.1))
            where = f"Sardonyx and PyTorch differ at {node.name} in the {self._context.kind} graph"
            torch.testing.assert_close(
                actual,
                expected,
                rtol=tolerance,
                atol=tolerance * scale,
                equal_nan=True,
                msg=f"{where}: {{}}".format,
            )
