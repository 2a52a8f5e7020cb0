"""The graph builder under `sardonyx.torch`, which needs no PyTorch itself."""

import numpy as np
import pytest

from sardonyx import _core, errors

FLOAT = 1


def test_a_final_transpose_is_left_to_a_caller_who_allows_it():
    builder = _core.GraphBuilder(23)
    [moved] = builder.add("Transpose", [builder.input(FLOAT, ["n", 3])], {"perm": [1, 0]}, 1)
    [y] = builder.add("Relu", [moved], {}, 1)
    assert builder.shape(y) == [3, None]
    graph = builder.compile([(y, True), (y, False)], 1)
    x = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
    owed, done = graph.run([x])
    assert graph.permutations() == [[1, 0], []]
    assert owed.T.tolist() == done.tolist() == x.clip(0).T.tolist()


def test_gradients_belong_to_the_call_alone():
    builder = _core.GraphBuilder(23)
    x = builder.input(FLOAT, [2])
    [negated] = builder.add("Neg", [x], {}, 1)
    gradients = builder.gradients("Mul", [x, negated], {}, builder.constant(np.float32([1, 10])))
    graph = builder.compile([(gradient, False) for gradient in gradients], 1)
    assert [each.tolist() for each in graph.run([np.float32([2, 3])])] == [[-2, -30], [2, 30]]


def test_misuse_is_an_error():
    builder = _core.GraphBuilder(23)
    a, b = builder.input(FLOAT, ["n"]), builder.input(FLOAT, ["n"])
    with pytest.raises(errors.NotImplemented, match="Frobnicate"):
        builder.add("Frobnicate", [a], {}, 1)
    with pytest.raises(errors.InvalidArgument, match="no value 7"):
        builder.add("Relu", [7], {}, 1)
    graph = builder.compile([(builder.add("Add", [a, b], {}, 1)[0], False)], 1)
    with pytest.raises(errors.InvalidArgument, match="'n' has both the sizes 2 and 3"):
        graph.run([np.zeros(2, np.float32), np.zeros(3, np.float32)])
    with pytest.raises(errors.InvalidArgument, match="has 2 inputs"):
        graph.run([])
