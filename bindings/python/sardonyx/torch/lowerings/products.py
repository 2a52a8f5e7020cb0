"""Matrix products and attention."""

import math
from typing import Any

import torch

from sardonyx.torch.graph import Graph, Operand, Value, require
from sardonyx.torch.lowerings.movement import arange, transpose
from sardonyx.torch.lowerings.table import aten, lowers


@lowers(aten.mm.default, aten.bmm.default)
def product(g: Graph, a: Value, b: Value) -> Value:
    return g.op("MatMul", a, b)


@lowers(aten.addmm.default, aten.baddbmm.default)
def add_product(g: Graph, bias: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    require(alpha != 0, "its product is scaled by zero")
    scaled = product(g, a, b) * alpha
    return scaled if beta == 0 else scaled + bias * beta


def _attention_mask(dropout: float, mask: Value | None, k: Value) -> Value | None:
    """ONNX would pad a mask with one column, where PyTorch broadcasts it."""
    require(dropout == 0, "it has dropout")
    require(mask is None or mask.dtype == torch.float32, "its mask is not additive")
    return mask.expand([k.size(2)]) if mask is not None and mask.shape[-1] == 1 else mask


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default)
def attention(
    g: Graph, q: Value, k: Value, v: Value, dropout: float, causal: bool, mask: Any, scale: Any
) -> list[Value]:
    mask = _attention_mask(dropout, mask, k)
    result = g.op("Attention", q, k, v, mask, is_causal=causal, scale=scale)

    # Only PyTorch's own backward operator reads the second result, so mostly it is pruned.
    scores = product(g, q, transpose(g, k, 2, 3))
    if scale is None:
        scale = g.tensor(q.size(3), g.dtype).apply("Sqrt").apply("Reciprocal")
    scores = scores * scale if mask is None else scores * scale + mask
    if causal:
        rows, columns = (arange(g, x.size(2), dtype=torch.int64) for x in (q, k))
        scores = scores.unless(rows.unsqueeze(1).apply("Less", columns), -math.inf)
    totals = scores.reduce("ReduceLogSumExp", [3])
    return [result, totals.unless(totals.apply("Equal", -math.inf), 0)]


@lowers(
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default, ignores=("out", "logsumexp")
)
def attention_backward(
    g: Graph, dy: Value, q: Value, k: Value, v: Value, *rest: Any
) -> list[Value | None]:
    _, _, dropout, causal, mask, scale = rest
    mask = _attention_mask(dropout, mask, k)
    return g.gradients(dy, "Attention", q, k, v, mask, is_causal=causal, scale=scale)[:3]
