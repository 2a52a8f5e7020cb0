"""Convolution and pooling. Each backward operator is the engine's gradient of the forward one."""

from typing import Any

from sardonyx.torch.graph import Graph, Value, require
from sardonyx.torch.lowerings.table import aten, lowers


def _per_axis(values: list[int], count: int) -> list[int]:
    return list(values) * (count if len(values) == 1 else 1)


def _window(x: Value, strides: list[int], pads: list[int], dilations: list[int]) -> dict[str, Any]:
    require(0 not in x.shape, "its input is empty")
    count = x.rank - 2
    return {
        "strides": _per_axis(strides, count),
        "pads": _per_axis(pads, count) * 2,
        "dilations": _per_axis(dilations, count),
    }


def _convolution(x: Value, arguments: tuple[Any, ...]) -> tuple[str, dict[str, Any]]:
    strides, pads, dilations, transposed, extra, groups = arguments
    attributes = {**_window(x, strides, pads, dilations), "group": groups}
    if not transposed:
        return "Conv", attributes
    return "ConvTranspose", {**attributes, "output_padding": _per_axis(extra, x.rank - 2)}


@lowers(aten.convolution.default)
def convolution(g: Graph, x: Value, weights: Value, bias: Value | None, *rest: Any) -> Value:
    op_type, attributes = _convolution(x, rest)
    return g.op(op_type, x, weights, bias, **attributes)


@lowers(aten.convolution_backward.default)
def convolution_backward(
    g: Graph, dy: Value, x: Value, weights: Value, *rest: Any
) -> list[Value | None]:
    op_type, attributes = _convolution(x, rest[1:-1])
    bias = g.tensor(0, x.dtype).expand([dy.size(1)])
    return g.gradients(dy, op_type, x, weights, bias, **attributes)


def _pool(x: Value, taps: list[int], strides: list[int], *rest: Any) -> dict[str, Any]:
    require(x.rank == 4, "its input has no batch")
    pads, dilations, ceil_mode = rest
    window = _window(x, strides or taps, pads, dilations)
    return {**window, "kernel_shape": _per_axis(taps, 2), "ceil_mode": ceil_mode}


@lowers(aten.max_pool2d_with_indices.default)
def max_pool(g: Graph, x: Value, *rest: Any) -> list[Value]:
    # Two nodes, so that the slower one is pruned where nothing reads the indices.
    places = g.ops(2, "MaxPool", x, **_pool(x, *rest))[1]
    return [x.apply("MaxPool", **_pool(x, *rest)), places.apply("Mod", x.size(2) * x.size(3))]


@lowers(aten.max_pool2d_with_indices_backward.default, ignores=("indices",))
def max_pool_backward(g: Graph, dy: Value, x: Value, *rest: Any) -> Value | None:
    return g.gradients(dy, "MaxPool", x, **_pool(x, *rest[:-1]))[0]


def _average_pool(x: Value, *arguments: Any) -> dict[str, Any]:
    taps, strides, pads, ceil_mode, counts_padding, divisor = arguments
    require(divisor is None, "it has a divisor of its own")
    return {**_pool(x, taps, strides, pads, [1], ceil_mode), "count_include_pad": counts_padding}


@lowers(aten.avg_pool2d.default)
def average_pool(g: Graph, x: Value, *rest: Any) -> Value:
    return x.apply("AveragePool", **_average_pool(x, *rest))


@lowers(aten.avg_pool2d_backward.default)
def average_pool_backward(g: Graph, dy: Value, x: Value, *rest: Any) -> Value | None:
    return g.gradients(dy, "AveragePool", x, **_average_pool(x, *rest))[0]
