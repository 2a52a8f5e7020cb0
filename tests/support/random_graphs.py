"""Seeded random graphs, made of the motifs that rewrites look for and of near misses of them.

A shape holds numbers, and names for the sizes that change from run to run. Each motif takes a value
and returns a new one, or None if the value does not suit it. No motif jumps on a computed float, so
that rounding differences stay small.
"""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INPUT_SHAPES = [
    ("n", 8),
    ("n", "m", 8),
    ("n", "m", 24),
    ("n", 2, "m", 8),
    ("n", 8, 6, 6),
    (1, 16, "m", 9),
    ("n", 3, "m", "m"),
    (4, 4, 4),
    (8,),
]


@dataclass(frozen=True)
class Val:
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)


class RandomGraph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.initializers, self.names = [], [], 0
        self.inputs = [Val(f"x{i}", self.pick(INPUT_SHAPES)) for i in range(self.pick([1, 2]))]
        self.values = list(self.inputs)
        for _ in range(self.rng.integers(4, 16)):
            source = self.values[-1] if self.chance(0.8) else self.pick(self.values)
            if result := self.pick(MOTIFS)(self, source):
                self.values.append(result)
        # An inner value that is also an output must survive the fusion around it.
        outputs = {self.values[-1].name, self.pick(self.values).name}
        if self.nodes and self.chance(0.3):
            outputs.add(self.pick(self.nodes).output[0])
        graph = helper.make_graph(
            self.nodes,
            f"seed {seed}",
            [
                helper.make_tensor_value_info(x.name, TensorProto.FLOAT, x.shape)
                for x in self.inputs
            ],
            [helper.make_empty_tensor_value_info(name) for name in sorted(outputs)],
            self.initializers,
        )
        self.model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10
        )

    def feeds(self, **sizes):
        return {
            x.name: self.floats([sizes.get(size, size) for size in x.shape]) for x in self.inputs
        }

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def floats(self, shape, scale=1.0):
        return np.asarray(self.rng.standard_normal(shape) * scale, np.float32)

    def fresh(self):
        self.names += 1
        return f"v{self.names}"

    def node(self, op, *inputs, shape=None, **attributes):
        """An input that is no Val becomes an initializer. The shape defaults to the first Val's."""
        if shape is None:
            shape = next(value.shape for value in inputs if isinstance(value, Val))
        result = Val(self.fresh(), tuple(shape))
        self.nodes.append(
            helper.make_node(op, list(map(self._name, inputs)), [result.name], **attributes)
        )
        return result

    def commuted(self, op, a, b):
        return self.node(op, a, b) if self.chance(0.5) else self.node(op, b, a, shape=a.shape)

    def operand(self, x):
        """A constant that broadcasts to the value."""
        tail = x.shape[self.rng.integers(x.rank + 1) :]
        return self.floats(
            [size if isinstance(size, int) and self.chance(0.6) else 1 for size in tail]
        )

    def body(self, inputs, build):
        """A subgraph whose outputs are what `build` returns."""
        outer, self.nodes = self.nodes, []
        outputs = [helper.make_empty_tensor_value_info(value.name) for value in build()]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, "body", inputs, outputs)

    def _name(self, value):
        if isinstance(value, Val):
            return value.name
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.initializers.append(numpy_helper.from_array(array, self.fresh()))
        return self.initializers[-1].name


def replaced(shape, axis, *sizes):
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def fixed(x, axis):
    return -x.rank <= axis < x.rank and isinstance(x.shape[axis], int)


def activation(g, x):
    op = g.pick(
        ["Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Erf", "HardSwish", "LeakyRelu", "Gelu", "Clip"]
    )
    return g.node(op, x, g.pick([0.0, -1.0]), g.pick([6.0, 0.5])) if op == "Clip" else g.node(op, x)


def arithmetic(g, x):
    if g.chance(0.2):
        return g.node("Div", x, g.pick([1.0, 2.0, 3.0]))
    other = g.pick([0.0, 1.0, -1.0]) if g.chance(0.3) else g.operand(x)
    return g.commuted(g.pick(["Add", "Sub", "Mul", "Max", "Min"]), x, other)


def residual(g, x):
    other = g.pick([value for value in g.values if value.shape == x.shape] or [x])
    return g.commuted(g.pick(["Add", "Add", "Sub", "Max"]), x, other)


def gated(g, x):
    gate = x if g.chance(0.7) else residual(g, x)
    if g.chance(0.4):
        return g.commuted("Mul", x, g.node(g.pick(["Sigmoid", "HardSigmoid"]), gate))
    erf = g.node("Erf", g.node("Div", gate, g.pick([2**0.5, 2**0.5, 1.4])))
    factors = [x, g.commuted("Add", erf, g.pick([1.0, 1.0, 2.0])), 0.5]
    return g.commuted(
        "Mul", g.commuted("Mul", factors.pop(g.pick([0, 1])), factors.pop(g.pick([0, 1]))), *factors
    )


def masked(g, x):
    source = g.pick([value for value in g.inputs if value.shape == x.shape] or [None])
    return source and g.node("Where", g.node("Greater", source, 0.0), x, g.operand(x))


def widened(g, x):
    wide = g.node("Cast", x, to=TensorProto.DOUBLE)
    return g.node("Cast", g.node(g.pick(["Identity", "Neg", "Tanh"]), wide), to=TensorProto.FLOAT)


def normalization(g, x):
    if x.rank == 0:
        return None
    axes = [g.pick([-1, -1, 0])]
    if g.chance(0.7):
        x = g.node("Sub", x, g.node("ReduceMean", x, axes))
    square = g.node("Pow", x, 2.0) if g.chance(0.5) else g.node("Mul", x, x)
    variance = g.node("ReduceMean", square, g.pick([axes, axes, [-1]]))
    return arithmetic(g, g.node("Div", x, g.node("Sqrt", g.commuted("Add", variance, 0.1))))


def softmax(g, x):
    return x.rank and g.node(g.pick(["Softmax", "LogSoftmax"]), x, axis=g.pick(range(x.rank)))


def reduction(g, x):
    if x.rank < 2:
        return None
    axes = g.rng.permutation(x.rank)[: g.pick([1, 1, 2])]
    keeps = g.chance(0.7)
    shape = [
        1 if axis in axes else size
        for axis, size in enumerate(x.shape)
        if keeps or axis not in axes
    ]
    return g.node(
        g.pick(["ReduceSum", "ReduceMean", "ReduceMax"]), x, axes, keepdims=int(keeps), shape=shape
    )


def transpose(g, x):
    order = g.rng.permutation(x.rank).tolist()
    return x.rank and g.node("Transpose", x, perm=order, shape=[x.shape[axis] for axis in order])


def linear(g, x):
    if not fixed(x, -1):
        return None
    depth, width = x.shape[-1], g.pick([1, 8, 8, 19, 24])
    shape = replaced(x.shape, -1, width)
    if x.rank == 2 and g.chance(0.5):
        weights = g.floats((width, depth), depth**-0.5)
        return g.node(
            "Gemm", x, weights, g.floats(width), transB=1, alpha=g.pick([1.0, 0.5]), shape=shape
        )
    return arithmetic(g, g.node("MatMul", x, g.floats((depth, width), depth**-0.5), shape=shape))


def attention(g, x):
    if x.rank < 2 or not fixed(x, -1):
        return None
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    keys = g.node("Transpose", g.node("Tanh", x), perm=order)
    scores = g.node("MatMul", g.node("Sigmoid", x), keys, shape=replaced(x.shape, -1, x.shape[-2]))
    for _ in range(g.pick([0, 1, 2])):
        scores = arithmetic(g, scores)
    return g.node("MatMul", g.node("Softmax", scores, axis=g.pick([-1, -1, -2])), x, shape=x.shape)


def heads(g, x):
    """Splits the last axis, with the shape computed as exporters do."""
    if not fixed(x, -1) or x.shape[-1] % 2 or x.rank > 4:
        return None
    sizes = [g.node("Gather", g.node("Shape", x), [axis]) for axis in range(x.rank - 1)]
    target = g.node("Concat", *sizes, [2, -1], axis=0, shape=())
    return g.node("Reshape", x, target, shape=replaced(x.shape, -1, 2, x.shape[-1] // 2))


def merge(g, x):
    if x.rank < 2:
        return None
    size = x.shape[-2] * x.shape[-1] if fixed(x, -2) and fixed(x, -1) else g.fresh()
    return g.node("Reshape", x, [0] * (x.rank - 2) + [-1], shape=(*x.shape[:-2], size))


def unsqueeze(g, x):
    axis = g.pick(range(x.rank + 1))
    return x.rank < 5 and g.node(
        "Unsqueeze", x, [axis], shape=(*x.shape[:axis], 1, *x.shape[axis:])
    )


def rearrange(g, x):
    if x.rank == 0:
        return None
    axis = g.pick(range(x.rank))
    kind = g.pick(["Concat", "Slice", "Pad", "Gather"])
    if kind == "Gather":
        return g.node(kind, x, [-1, 0], axis=axis, shape=replaced(x.shape, axis, 2))
    size = x.shape[axis] if fixed(x, axis) else 0
    resized = (
        {"Concat": 2 * size, "Slice": (size + 1) // 2, "Pad": size + 3}[kind] if size else g.fresh()
    )
    shape = replaced(x.shape, axis, resized)
    if kind == "Concat":
        return g.node(kind, x, activation(g, x), axis=axis, shape=shape)
    if kind == "Slice":
        return g.node(
            kind,
            x,
            *g.pick([([0], [2**62], [axis], [2]), ([-1], [-(2**62)], [axis], [-2])]),
            shape=shape,
        )
    return g.node(kind, x, [1, 2], g.pick([0.0, 0.0, 1.0]), [axis], shape=shape)


def window(g, x, channels):
    """The attributes and the result's shape of a window that keeps or halves an image."""
    size, stride = g.pick([1, 3, 3]), g.pick([1, 1, 2])
    sizes = [
        -(-n // stride) if isinstance(n, int) else n if stride == 1 else g.fresh()
        for n in x.shape[2:]
    ]
    spatial = len(sizes)
    attributes = {
        "kernel_shape": [size] * spatial,
        "strides": [stride] * spatial,
        "pads": [size // 2] * 2 * spatial,
    }
    return {"shape": (x.shape[0], channels, *sizes), **attributes}


def convolution(g, x):
    if x.rank not in (3, 4) or not fixed(x, 1):
        return None
    groups = g.pick([1, 1, x.shape[1]])
    channels = g.pick([8, 16, 5]) if groups == 1 else groups
    options = window(g, x, channels)
    shape = (channels, x.shape[1] // groups, *options["kernel_shape"])
    bias = [g.floats(channels)] * g.pick([0, 1])
    y = g.node(
        "Conv", x, g.floats(shape, np.prod(shape[1:]) ** -0.5), *bias, group=groups, **options
    )
    if g.chance(0.3):
        y = g.node("BatchNormalization", y, *g.floats((3, channels)), 1 + abs(g.floats(channels)))
    return g.pick([activation, arithmetic, residual, gated])(g, y)


def pooling(g, x):
    if x.rank not in (3, 4):
        return None
    if g.chance(0.3):
        return g.commuted("Mul", x, g.node("Sigmoid", g.node("GlobalAveragePool", x)))
    return g.node(g.pick(["MaxPool", "AveragePool"]), x, **window(g, x, x.shape[1]))


def branch(g, x):
    condition = g.node("Greater", g.node("Size", x), g.pick([16, 64, 256]))
    bodies = {
        name: g.body([], lambda: [activation(g, residual(g, x))])
        for name in ("then_branch", "else_branch")
    }
    return g.node("If", condition, shape=x.shape, **bodies)


def loop(g, x):
    count, go, state = g.fresh(), Val(g.fresh(), ()), Val(g.fresh(), x.shape)
    inputs = [
        helper.make_tensor_value_info(count, TensorProto.INT64, []),
        helper.make_tensor_value_info(go.name, TensorProto.BOOL, []),
        helper.make_tensor_value_info(state.name, TensorProto.FLOAT, None),
    ]
    body = g.body(inputs, lambda: [g.node("Identity", go), activation(g, residual(g, state))])
    return g.node("Loop", g.pick([0, 1, 3]), True, x, body=body)


MOTIFS = [
    *[activation, arithmetic, residual, transpose, linear, convolution] * 2,
    *[gated, masked, widened, normalization, softmax, reduction, attention, pooling],
    *[heads, merge, unsqueeze, rearrange, branch, loop],
]
