"""What a session checks of its inputs, and promises of its outputs."""

import numpy as np
import pytest

from sardonyx import errors
from support import assert_close, check, session, text_model

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "'x' is missing"),
        ({"x": X, "z": X}, "'z'.*'x'"),
        ({"x": X.astype(np.float64)}, r"'x'.*tensor\(float\).*tensor\(double\)"),
        ({"x": X[0]}, r"'x'.*rank.*\[batch,3\].*\[3\]"),
        ({"x": X.T}, r"'x'.*dimension 1.*\[batch,3\].*\[3,2\]"),
    ],
)
def test_a_wrong_input_is_named_and_does_no_harm(feeds, message):
    loaded = session(text_model("g (float[batch,3] x) => (y) { y = Neg(x) }"))
    with pytest.raises(errors.InvalidArgument, match=message):
        loaded.run(None, feeds)
    assert_close(loaded.run(None, {"x": X}), [-X])


def test_the_items_of_a_sequence_are_checked():
    loaded = session(text_model("g (seq(float) s) => (y) { y = SequenceLength(s) }"))
    with pytest.raises(errors.InvalidArgument, match=r"'s'.*int32"):
        loaded.run(None, {"s": [X, X.astype(np.int32)]})


def test_axes_of_one_name_may_differ():
    model = text_model("g (float[n,n] x) => (y) { y = Shape(x) }")
    check(model, {"x": X}, expected=[np.array([2, 3])])


def test_declared_shapes_of_results_are_only_hints():
    model = text_model(
        "g (float[n,3] x) => (float[7] y, z) <float[5,5] t> { t = Neg(x) y = Abs(t) z = Shape(t) }"
    )
    check(model, {"x": X}, expected=[X, np.array([2, 3])])


def test_outputs_share_memory_with_nothing():
    text = (
        "g (float[2,3] x) => (x, w, a, b, c) { a = Neg(x) b = Identity(a) c = Flatten<axis=0>(x) }"
    )
    loaded = session(text_model(text, w=X))
    x = X.copy()
    for _ in range(2):
        for output, expected in zip(
            loaded.run(None, {"x": x}), [X, X, -X, -X, X.reshape(1, 6)], strict=True
        ):
            assert_close(output, expected)
            output[...] = 99
    assert_close(x, X)
