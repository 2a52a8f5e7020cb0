"""Layer and batch normalization."""

import math
from typing import Any

from sardonyx.torch.graph import Graph, Size, Value, require
from sardonyx.torch.lowerings.table import aten, lowers


def _or_filled(g: Graph, given: Value | None, sizes: list[Size], fill: float) -> Value:
    return given or g.full(sizes, fill)


def _inverse_deviation(variance: Value, epsilon: float) -> Value:
    return (variance + epsilon).apply("Sqrt").apply("Reciprocal")


@lowers(aten.native_layer_norm.default)
def layer_norm(
    g: Graph, x: Value, sizes: list[Size], scale: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    require(0 not in x.shape, "its input is empty")
    scale = _or_filled(g, scale, sizes, 1)
    return g.ops(3, "LayerNormalization", x, scale, bias, axis=-len(sizes), epsilon=epsilon)


@lowers(aten.native_layer_norm_backward.default, ignores=("bias",))
def layer_norm_backward(
    g: Graph, dy: Value, x: Value, sizes: list[Size], mean: Value, inverse: Value, *rest: Any
) -> list[Value]:
    """The engine's own gradient needs the epsilon, which PyTorch does not pass."""
    require(0 not in x.shape, "its input is empty")
    scale = rest[0]
    rows, row = range(x.rank - len(sizes)), range(x.rank - len(sizes), x.rank)
    normal = (x - mean) * inverse
    scaled = dy * (scale or 1)
    along = (scaled * normal).reduce("ReduceMean", row, keep=True)
    dx = (scaled - scaled.reduce("ReduceMean", row, keep=True) - normal * along) * inverse
    return [dx, (dy * normal).reduce("ReduceSum", rows), dy.reduce("ReduceSum", rows)]


def _all_but_channels(x: Value) -> list[int]:
    return [0, *range(2, x.rank)]


def _count_per_channel(g: Graph, x: Value) -> Value:
    sizes: list[Any] = [x.size(axis) for axis in _all_but_channels(x)]
    return g.tensor(math.prod(sizes), g.dtype)


def _affine(g: Graph, x: Value, scale: Value | None, bias: Value | None) -> list[Value]:
    require(0 not in x.shape, "its input is empty")
    return [_or_filled(g, scale, [x.size(1)], 1), _or_filled(g, bias, [x.size(1)], 0)]


@lowers(aten._native_batch_norm_legit_no_training.default)
def batch_norm_by_statistics(
    g: Graph,
    x: Value,
    scale: Any,
    bias: Any,
    mean: Value,
    variance: Value,
    _: float,
    epsilon: float,
) -> list[Value]:
    y = g.op("BatchNormalization", x, *_affine(g, x, scale, bias), mean, variance, epsilon=epsilon)
    return [y, g.full([0], 0), g.full([0], 0)]


@lowers(aten._native_batch_norm_legit_functional.default)
def batch_norm(
    g: Graph, x: Value, scale: Any, bias: Any, old_mean: Value, old_variance: Value, *rest: Any
) -> list[Value]:
    training, momentum, epsilon = rest
    require(training, "it is not in training mode")
    inputs = [x, *_affine(g, x, scale, bias), old_mean, old_variance]
    y, _, _, mean, variance = g.ops(
        5, "BatchNormalization", *inputs, epsilon=epsilon, training_mode=True
    )
    count = _count_per_channel(g, x)
    new_mean = old_mean * (1 - momentum) + mean * momentum
    new_variance = old_variance * (1 - momentum) + variance * (count / (count - 1) * momentum)
    return [y, mean, _inverse_deviation(variance, epsilon), new_mean, new_variance]


@lowers(aten.native_batch_norm_backward.default)
def batch_norm_backward(g: Graph, dy: Value, x: Value, scale: Any, *rest: Any) -> list[Value]:
    """Spelled out, since the engine's own gradient would compute the statistics again."""
    require(0 not in x.shape, "its input is empty")
    running_mean, running_variance, mean, inverse, training, epsilon, _ = rest
    if not training:
        mean, inverse = running_mean, _inverse_deviation(running_variance, epsilon)
    # Channels-last, a value for each channel broadcasts as it is.
    order = [*_all_but_channels(x), 1]
    count = _count_per_channel(g, x)
    x, dy = x.transpose(order), dy.transpose(order)
    rows = range(x.rank - 1)
    d_bias = dy.reduce("ReduceSum", rows)
    d_scale = (dy * (x - mean)).reduce("ReduceSum", rows) * inverse
    if training:
        # This product is not the one above, which would then have to be stored.
        dy = dy - d_bias / count + (mean - x) * (d_scale * inverse / count)
    dx = dy * (inverse * (scale or 1))
    return [dx.transpose([0, x.rank - 1, *range(1, x.rank - 1)]), d_scale, d_bias]
