"""The `torch.compile` back end, on AOTAutograd."""

import functools
import os
import sys
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import default_partition
from torch._guards import TracingContext

from sardonyx.torch.lowerings import DECOMPOSED
from sardonyx.torch.partition import Saved, partition, unread_inputs
from sardonyx.torch.report import Report, operators_of
from sardonyx.torch.segment import Context


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def _parameters(module: Any) -> set[Any]:
    """The inputs that are parameters or buffers, and that the graph does not change."""
    metadata = TracingContext.get().fw_metadata
    places = set(metadata.static_input_indices) - set(metadata.mutated_inp_runtime_indices)
    inputs = module.graph.find_nodes(op="placeholder")
    return {inputs[place] for place in places}


class _Compilation:
    """The graphs that AOTAutograd makes of one of Dynamo's."""

    def __init__(self, report: Report, freeze: bool) -> None:
        self._report = report
        self._freeze = freeze
        self._checks_baseline = _is_set("SARDONYX_CHECK_BASELINE")
        self._saved = Saved()

    def split(self, joint: Any, inputs: Any, **options: Any) -> tuple[Any, Any]:
        forward, backward = default_partition(joint, inputs, **options)
        self._saved.first = options["num_fwd_outputs"]
        if not self._checks_baseline:
            self._saved.unread = unread_inputs(backward)
        self._record("forward", forward)
        self._record("backward", backward)
        return forward, backward

    def compile(self, kind: str, module: Any, _: Any) -> Any:
        dumps_graph = _is_set("SARDONYX_DUMP_GRAPH")
        context = Context(kind, self._report, self._checks_baseline, dumps_graph)
        if kind == "inference":
            self._record(kind, module)
            context.frozen = _parameters(module) if self._freeze else set()
        partitioned = partition(module, context, self._saved)
        if dumps_graph:
            print(f"# The {kind} graph{module.code}\n# as{partitioned.code}", file=sys.stderr)
        return make_boxed_func(partitioned.forward)

    def _record(self, kind: str, module: Any) -> None:
        operators = operators_of(kind, module)
        self._report.operators += operators
        if _is_set("SARDONYX_DUMP_ATEN_OP_HISTORY"):
            print(*operators, sep="\n", file=sys.stderr)


class Backend:
    """What `backend="sardonyx"` names. Pass one of your own to read its `report` afterwards."""

    __name__ = "sardonyx"

    def __init__(self) -> None:
        self.report = Report()

    def __call__(
        self, module: Any, inputs: list[Any], options: dict[str, Any] | None = None
    ) -> Any:
        """With the option `freeze`, inference reads parameters and buffers once, and packs them."""
        unknown = dict(options or {})
        compilation = _Compilation(self.report, bool(unknown.pop("freeze", False)))
        if unknown:
            raise ValueError(f"the only option of Sardonyx is 'freeze', but got {list(unknown)}")
        return aot_autograd(
            fw_compiler=functools.partial(compilation.compile, "forward"),
            bw_compiler=functools.partial(compilation.compile, "backward"),
            inference_compiler=functools.partial(compilation.compile, "inference"),
            partition_fn=compilation.split,
            decompositions=get_decompositions(DECOMPOSED),
            keep_inference_input_mutations=False,
        )(module, inputs)


def compile_graph(module: Any, inputs: list[Any], options: dict[str, Any] | None = None) -> Any:
    """The entry point."""
    return Backend()(module, inputs, options)


def explain(model: Any, *args: Any, **kwargs: Any) -> Report:
    """Compiles and calls the model once, and reports on its graphs, backward ones included.

    Like `torch._dynamo.explain`, it empties the caches of `torch.compile`.
    """
    backend = Backend()
    torch.compiler.reset()
    try:
        torch.compile(model, backend=backend)(*args, **kwargs)
    finally:
        torch.compiler.reset()
    return backend.report
