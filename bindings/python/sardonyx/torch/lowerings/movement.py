"""Views, copies, indexing and factories. Strides are no concern here: see `partition`."""

from typing import Any

import torch

from sardonyx.torch.graph import Graph, Operand, Size, Value, require
from sardonyx.torch.lowerings.table import aten, lowers

_END = 2**63 - 1


@lowers(
    aten._to_copy.default,
    aten.alias.default,
    aten.clone.default,
    aten.detach.default,
    aten.lift_fresh_copy.default,
)
def convert(g: Graph, x: Value, *_: Any) -> Value:
    return g.tensor(x, g.dtype)


@lowers(aten.sym_size.int)
def size(g: Graph, x: Value, axis: int) -> Value:
    return g.tensor(x.size(axis))


@lowers(aten.view.default, aten._unsafe_view.default)
def view(g: Graph, x: Value, sizes: list[Size]) -> Value:
    return x.reshape(sizes)


@lowers(aten.expand.default)
def expand(g: Graph, x: Value, sizes: list[Size], _: bool) -> Value:
    sizes = [1 if size == -1 else size for size in sizes]
    if len(sizes) == 4 and x.shape[2:] == [1, 1] and x.rank == 4:
        # A global pool's gradient. The rest of the backward pass follows its layout.
        channels_last = [0, 2, 3, 1]
        spread = x.transpose(channels_last).expand([sizes[axis] for axis in channels_last])
        return spread.transpose([0, 3, 1, 2])
    return x.expand(sizes)


@lowers(aten.unsqueeze.default)
def unsqueeze(g: Graph, x: Value, axis: int) -> Value:
    return x.unsqueeze(axis)


@lowers(aten.squeeze.dim, aten.squeeze.dims)
def squeeze(g: Graph, x: Value, axes: int | list[int]) -> Value:
    listed = [axes] if isinstance(axes, int) else axes
    ones = [axis for axis in listed if x.rank > 0 and x.shape[axis] == 1]
    return g.op("Squeeze", x, g.ints(ones)) if ones else x


@lowers(aten.permute.default)
def permute(g: Graph, x: Value, order: list[int]) -> Value:
    return x.transpose([axis % x.rank for axis in order])


@lowers(aten.transpose.int, aten.t.default)
def transpose(g: Graph, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return x.transpose(order)


def _bounds(g: Graph, axis: int, start: Size | None, end: Size | None, step: Size) -> list[Value]:
    require(isinstance(step, int), "its step is symbolic")
    return [g.ints([each]) for each in (start or 0, _END if end is None else end, axis, step)]


@lowers(aten.slice.Tensor)
def take_slice(g: Graph, x: Value, *bounds: Any) -> Value:
    return g.op("Slice", x, *_bounds(g, *bounds))


@lowers(aten.slice_backward.default)
def slice_backward(g: Graph, dy: Value, sizes: list[Size], *bounds: Any) -> Value | None:
    return g.gradients(dy, "Slice", g.full(sizes, 0), *_bounds(g, *bounds))[0]


@lowers(aten.flip.default)
def flip(g: Graph, x: Value, axes: list[int]) -> Value:
    starts, ends = g.ints([-1] * len(axes)), g.ints([-_END] * len(axes))
    return g.op("Slice", x, starts, ends, g.ints(axes), starts)


@lowers(aten.select.int)
def select(g: Graph, x: Value, axis: int, index: Size) -> Value:
    return g.op("Gather", x, g.tensor(index), axis=axis)


@lowers(aten.select_backward.default)
def select_backward(g: Graph, dy: Value, sizes: list[Size], axis: int, index: Size) -> Value:
    # A choice, unlike a scatter, fuses with the sum of the other selections' gradients.
    axis %= len(sizes)
    places = arange(g, sizes[axis], dtype=torch.int64).unsqueeze(*range(1, len(sizes) - axis))
    chosen = g.tensor(index).apply("Mod", sizes[axis])
    return dy.unsqueeze(axis).unless(places.apply("Equal", chosen).apply("Not"), 0)


@lowers(aten.split_with_sizes.default)
def split_with_sizes(g: Graph, x: Value, sizes: list[Size], axis: int) -> list[Value]:
    return g.ops(len(sizes), "Split", x, g.ints(sizes), axis=axis)


@lowers(aten.split.Tensor)
def split(g: Graph, x: Value, size: Any, axis: int) -> list[Value]:
    total: Any = x.shape[axis]
    require(total and isinstance(size, int), "it splits an empty or symbolic axis")
    return split_with_sizes(g, x, [min(size, total - at) for at in range(0, total, size)], axis)


@lowers(aten.cat.default)
def concatenate(g: Graph, parts: list[Value], axis: int) -> Value:
    kept = [part for part in parts if part.shape != [0]] or parts
    return g.op("Concat", *(g.tensor(part, g.dtype) for part in kept), axis=axis)


def _never_negative(indices: Value) -> Value:
    """ONNX would count a negative index from the end. This puts it out of range, as in PyTorch."""
    indices = indices.graph.tensor(indices)
    return indices.unless(indices.apply("Less", 0), _END)


@lowers(aten.embedding.default)
def embedding(g: Graph, table: Value, indices: Value, *_: Any) -> Value:
    return g.op("Gather", table, _never_negative(indices))


@lowers(aten.embedding_dense_backward.default)
def embedding_backward(
    g: Graph, dy: Value, indices: Value, rows: Size, padding: Size, by_frequency: bool
) -> Value | None:
    require(not by_frequency, "it scales by frequency")
    if padding != -1:
        dy = dy.unless(indices.apply("Equal", padding).unsqueeze(-1), 0)
    return g.gradients(dy, "Gather", g.full([rows, dy.size(-1)], 0), indices)[0]


@lowers(aten.gather.default)
def gather(g: Graph, x: Value, axis: int, indices: Value, _: bool) -> Value:
    return g.op("GatherElements", x, _never_negative(indices), axis=axis)


@lowers(aten.scatter_add.default)
def scatter_add(g: Graph, x: Value, axis: int, indices: Value, updates: Value) -> Value:
    require(indices.shape == updates.shape, "it has more updates than indices")
    require(None not in indices.shape, "its indices have a symbolic shape")
    return g.op("ScatterElements", x, _never_negative(indices), updates, axis=axis, reduction="add")


@lowers(aten.index.Tensor)
def index(g: Graph, x: Value, indices: list[Value | None]) -> Value:
    given = [each for each in indices if each is not None]
    require(all(each.dtype != torch.bool for each in given), "it indexes by a mask")
    if len(given) == 1:
        return g.op("Gather", x, given[0], axis=indices.index(given[0]))
    require(indices[: len(given)] == given, "it indexes several inner axes")
    sizes = sum(given[1:], given[0]).sizes()
    coordinates = (g.tensor(each).expand(sizes).unsqueeze(-1) for each in given)
    return g.op("GatherND", x, g.op("Concat", *coordinates, axis=-1))


@lowers(aten.arange.default)
def arange(g: Graph, end: Operand, *_: Any, dtype: Any = None) -> Value:
    return arange_from(g, 0, end, dtype=dtype)


@lowers(aten.arange.start)
def arange_from(g: Graph, start: Operand, end: Operand, *_: Any, dtype: Any = None) -> Value:
    require(float not in (type(start), type(end)), "its bounds are not integers")
    return g.tensor(g.tensor(start).apply("Range", end, 1), dtype or g.dtype)


@lowers(aten.full.default)
def full(g: Graph, sizes: list[Size], fill: Operand, *_: Any) -> Value:
    return g.full(sizes, fill)


lowers(aten.scalar_tensor.default)(lambda g, fill, *_: g.tensor(fill, g.dtype))
lowers(aten.zeros.default)(lambda g, sizes, *_: g.full(sizes, 0))
lowers(aten.ones.default)(lambda g, sizes, *_: g.full(sizes, 1))
lowers(aten.new_zeros.default)(lambda g, x, sizes, *_: g.full(sizes, 0))
lowers(aten.new_ones.default)(lambda g, x, sizes, *_: g.full(sizes, 1))
lowers(aten.zeros_like.default)(lambda g, x, *_: g.full(x.sizes(), 0))
lowers(aten.ones_like.default)(lambda g, x, *_: g.full(x.sizes(), 1))
