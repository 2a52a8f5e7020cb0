"""PyTorch's own samples for each lowered operator, forward and backward.

They are traced with `make_fx`, which gives the same ATen graphs far sooner than Dynamo does.
"""

import operator
import random

import pytest
import torch
from torch._decomp import get_decompositions
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from sardonyx.torch.lower import is_taken
from sardonyx.torch.lowerings import DECOMPOSED, TABLE
from sardonyx.torch.partition import Saved, mutates, partition
from sardonyx.torch.report import Report
from sardonyx.torch.segment import Context

pytestmark = pytest.mark.xdist_group("operators")

aten = torch.ops.aten
SAMPLES = 6
# ruff: noqa: SIM905
FUNCTIONAL = """avg_pool2d batch_norm conv1d conv2d conv3d conv_transpose2d embedding gelu
hardsigmoid hardswish hardtanh layer_norm leaky_relu linear max_pool2d relu
scaled_dot_product_attention silu""".split()
FLOAT = """__getitem__ __rsub__ abs add addmm baddbmm bmm cat clone cos cumsum div eq erf exp expand
flip full gather ge gt le log log_softmax lt masked_fill matmul maximum mean minimum mm mul ne neg
new_ones new_zeros ones ones_like permute reciprocal rsqrt scalar_tensor select sigmoid sin
scatter_add slice softmax split split_with_sizes sqrt squeeze stack sub sum t tanh transpose unbind
unsqueeze view where zeros zeros_like""".split()
INTEGER = "abs add arange cat cumsum div eq float lt maximum mul sub sum where".split()
BOOL = "bitwise_and bitwise_not bitwise_or logical_and logical_not logical_or sum".split()
DTYPES = {
    torch.float32: FLOAT + [f"nn.functional.{name}" for name in FUNCTIONAL],
    torch.int64: INTEGER,
    torch.bool: BOOL,
}
CASES = [
    pytest.param(info, dtype, id=f"{info.full_name}-{dtype}")
    for dtype, names in DTYPES.items()
    for info in op_db
    if info.name in names and info.variant_test_name in ("", "no_rounding_mode", "multiple")
]
taken = set()


def check(function, tensors):
    """Holds a function's results and gradients to eager's, and tells whether the engine took it."""

    def joint(*tensors):
        results = tree_leaves(function(*tensors))
        outputs = [result for result in results if result.requires_grad]
        if not outputs:
            return results
        sources = [tensor for tensor in tensors if tensor.requires_grad]
        seeds = [torch.arange(output.numel()).cos().view(output.shape) for output in outputs]
        gradients = torch.autograd.grad(outputs, sources, seeds, allow_unused=True)
        # A gradient that is only a view would never reach the engine.
        return results + [gradient.neg() for gradient in gradients if gradient is not None]

    def fresh():
        return [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in tensors]

    with enable_python_dispatcher():
        module = make_fx(joint, get_decompositions(DECOMPOSED), "fake", True)(*fresh())
    if any(map(mutates, module.graph.nodes)):
        detached = [tensor.detach() for tensor in fresh()]
        module = make_fx(torch.func.functionalize(module), tracing_mode="fake")(*detached)
    module.graph.set_codegen(torch.fx.graph.CodeGen())
    expected = joint(*fresh())
    context = Context("inference", Report(), checks_baseline=False, dumps_graph=False)
    with torch.no_grad():
        actual = partition(module, context, Saved())(*fresh())
    torch.testing.assert_close(list(actual), expected, rtol=2e-4, atol=2e-3, equal_nan=True)
    calls = [node for node in module.graph.nodes if node.op == "call_function"]
    taken.update(node.target for node in calls if is_taken(node))
    left = {node.target for node in calls if not is_taken(node)}
    return (
        left <= {aten.empty.memory_format, aten.copy_.default}
        and context.report.runs["inference"] > 0
    )


def check_sample(info, sample):
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = tree_unflatten(
            [given.get(i, leaf) for i, leaf in enumerate(leaves)], structure
        )
        return info.op(first, *args, **kwargs)

    return check(function, [leaves[i] for i in places])


def is_traceable(sample):
    """Random numbers, sparse gradients and sizes that depend on the data are beyond this test."""
    masks = [leaf for leaf in tree_leaves(sample.args) if getattr(leaf, "dtype", 0) == torch.bool]
    indexes_by_mask = masks and isinstance(sample.args[0], tuple | list)
    return not indexes_by_mask and not any(
        map(sample.kwargs.get, ["dropout_p", "max_norm", "sparse"])
    )


@pytest.mark.parametrize(("info", "dtype"), CASES)
def test_samples_match_eager(info, dtype):
    gradients = dtype.is_floating_point and info.supports_autograd
    samples = list(filter(is_traceable, info.sample_inputs("cpu", dtype, requires_grad=gradients)))
    random.Random(0).shuffle(samples)
    ran = [check_sample(info, sample) for sample in samples[:SAMPLES]]
    assert any(ran) or any(check_sample(info, sample) for sample in samples[SAMPLES:])


F = torch.nn.functional
SPECIAL = [
    float("nan"),
    float("inf"),
    -float("inf"),
    0,
    -0.0,
    1,
    -1,
    0.5,
    6,
    -3,
    3,
    30,
    2,
    -2,
    9,
    -30,
]
FUNCTIONS = {
    "relu": torch.relu,
    "relu6": F.relu6,
    "clamp": lambda x: x.clamp(-1, 2),
    "clamp above": lambda x: x.clamp(max=1),
    "leaky_relu": F.leaky_relu,
    "maximum": lambda x: torch.maximum(x, x.t()),
    "powers": lambda x: [x**2, x**3, x**0.5, x**-0.5, x**-1, x**1.7],
    "softmax": lambda x: x.softmax(1),
    "max_pool": lambda x: F.max_pool2d(x.detach()[None, None], 2),
    "max_pool ties": lambda x: F.max_pool2d(x[None, None, :, 1:], 2, return_indices=True),
    "abs": torch.abs,
    "comparisons": lambda x: [x != 1, x >= 1, aten.alias(x) * 2],
    "constants": lambda x: x + torch.arange(2, 18) * torch.tensor(2.0),
    "scalars": lambda x: [aten.add.Scalar(x, 2), aten.sub.Scalar(x, 2), 2 - x],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values_match_eager(name):
    x = torch.tensor(SPECIAL).expand(len(SPECIAL), -1).clone().requires_grad_()
    assert check(FUNCTIONS[name], [x])


def test_every_lowering_has_run():
    """It counts on the tests above. The rest come only from Dynamo, and have their tests there."""
    from_dynamo = {aten.sym_size.int, operator.add, operator.sub, operator.mul}
    assert set(TABLE) - taken <= from_dynamo
