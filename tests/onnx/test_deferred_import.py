"""Graphs whose ranks, or whose attribute-like inputs, are known only during a run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import sardonyx
from sardonyx import errors
from support import assert_close, optimized_ops, session, text_model

RNG = np.random.default_rng(0)
W = RNG.random((64, 64), np.float32)
UNRANKED = "g (float[] x) => (y) { [product] m = MatMul(x, w) y = Transpose(m) }"


def test_an_input_of_any_rank():
    loaded = session(text_model(UNRANKED, w=W))
    for shape in [(64,), (3, 64), (1, 64), (2, 5, 64), (0, 64), (4, 64)]:
        x = RNG.random(shape, np.float32)
        assert_close(loaded.run(None, {"x": x}), [(x @ W).T])
    with pytest.raises(errors.InvalidArgument, match=r"^node 'product' \(MatMul\)"):
        loaded.run(None, {"x": W[:, :3]})


def test_only_what_depends_on_the_unknown_is_deferred():
    model = text_model(
        "g (float[] x, float[n,64] z) => (y) { a = Neg(x) b = MatMul(z, w) y = Add(a, b) }", w=W
    )
    assert optimized_ops(model) == ["MatMul", "Deferred"]


def test_more_values_than_the_cache_holds_from_many_threads():
    loaded = session(
        text_model(
            """g (float[?,?,?,?,?] x, int64[?] axes) => (y) {
                s = ReduceSum<keepdims=0>(x, axes)
                y = Neg(s)
            }"""
        )
    )
    x = RNG.random((2, 3, 1, 2, 3), np.float32)

    def compare(bits):
        axes = [axis for axis in range(5) if bits >> axis & 1]
        assert_close(loaded.run(None, {"x": x, "axes": np.array(axes)}), [-x.sum(tuple(axes))])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compare, list(range(1, 32)) * 3))


def test_a_long_chain_of_unknown_ranks():
    steps = [f"r{i} = Reshape(x{i}, shape) x{i + 1} = Transpose(r{i})" for i in range(200)]
    loaded = session(
        text_model(f"g (float[6] x0, int64[?] shape) => (x200) {{ {' '.join(steps)} }}")
    )
    for shape in [(2, 3), (3, 1, 2)]:
        x = expected = np.arange(6, dtype=np.float32)
        for _ in steps:
            expected = expected.reshape(shape).T
        assert_close(loaded.run(None, {"x0": x, "shape": np.array(shape)}), [expected])


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        UNRANKED,
        """g (float[] x) => (y) {
            y = If(yes) <then_branch = a () => (p) { m = MatMul(x, w) p = Transpose(m) },
                         else_branch = b () => (q) { q = Neg(x) }>
        }""",
        "g (float[?,?] x, float[64,64] w) => (y) { m = MatMul(x, w) y = Transpose(m) }",
        "g (float[?,?] x) => (y) { m = MatMul(x, w) y = Transpose(m) }",
    ],
    ids=["deferred", "branch", "overridable", "plain"],
)
def test_overwriting_the_files_changes_nothing(tmp_path, text, external):
    onnx.save(text_model(text, w=W, yes=True), tmp_path / "m.onnx", save_as_external_data=external)
    loaded = sardonyx.InferenceSession(tmp_path / "m.onnx")
    for file in tmp_path.iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    assert_close(loaded.run(None, {"x": W}), [(W @ W).T])


def test_overriding_initializers():
    text = """g (float[2,3] x, float[?] bias, int64[?] shape) => (y) {
        s = Add(x, bias)
        y = Reshape(s, shape)
    }"""
    x, bias = W[:2, :3], W[2, :3]
    model = text_model(text, bias=bias, shape=[6])
    loaded = session(model)
    assert [info.name for info in loaded.get_inputs()] == ["x"]
    assert [info.name for info in loaded.get_overridable_initializers()] == ["bias", "shape"]
    assert_close(loaded.run(None, {"x": x, "bias": bias[:1]}), [(x + bias[0]).ravel()])
    assert_close(loaded.run(None, {"x": x, "shape": np.array([3, 2])}), [(x + bias).reshape(3, 2)])
    assert_close(loaded.run(None, {"x": x}), [(x + bias).ravel()])

    model.ir_version = 3  # Then every initializer had to be listed as an input.
    assert session(model).get_overridable_initializers() == []
