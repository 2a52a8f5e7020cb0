"""The engine's tensors are dense and row-major. A PyTorch tensor is mostly one of those with its
axes in another order, and crosses as that: the transpose becomes a node, which mostly cancels."""

from collections.abc import Sequence
from typing import Any

Order = tuple[int, ...]
"""Axes from the outermost in memory to the innermost. It is empty if they are in order."""


def _memory_order(sizes: Sequence[int], strides: Sequence[int]) -> Order:
    long_axes = [axis for axis, size in enumerate(sizes) if size != 1]
    by_stride = sorted(long_axes, key=lambda axis: -strides[axis])
    if by_stride == long_axes or 0 in strides:
        return ()
    moved = dict(zip(long_axes, by_stride, strict=True))
    return tuple(moved.get(axis, axis) for axis in range(len(sizes)))


def traced_order(fake: Any) -> Order:
    """The order that the rest of the traced graph counts on."""
    sizes, strides = (
        [each if isinstance(each, int) else each.node.hint for each in numbers]
        for numbers in (fake.shape, fake.stride())
    )
    return _memory_order(sizes, strides)


def inverse(order: Order) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def as_dense(tensor: Any) -> tuple[Any, Order]:
    """A row-major tensor with the axes in memory's order. It copies only gaps and overlaps."""
    if tensor.is_contiguous():
        return tensor, ()
    order = _memory_order(tensor.shape, tensor.stride())
    return (tensor.permute(order) if order else tensor).contiguous(), order


def in_order(tensor: Any, order: Order) -> Any:
    if not order:
        return tensor.contiguous()
    return tensor.permute(order).contiguous().permute(inverse(order))
