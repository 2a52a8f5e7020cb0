"""What docs/limits.md promises to a process that lives for months."""

import numpy as np
import pytest
from onnx import helper

from sardonyx import errors
from support import node_model, run, session, text_model


def test_a_fork_while_other_threads_run(tmp_path, run_script):
    # New axes make each run compile, so the threads hold the session's locks most of the time.
    model = text_model("g (float[1,1,1,1,1,1] x, int64[n] axes) => (y) { y = ReduceSum(x, axes) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    script = """
        import itertools, os, signal, threading, numpy, sardonyx
        session = sardonyx.InferenceSession("m.onnx")
        def run(axes):
            feeds = {"x": numpy.ones([1] * 6, "float32"), "axes": numpy.array(axes)}
            return session.run(None, feeds)[0].item()
        done = threading.Event()
        def keep_running():
            for axes in itertools.cycle(itertools.permutations(range(6), 3)):
                if run(axes) != 1 or done.is_set():
                    return
        threads = [threading.Thread(target=keep_running) for _ in range(2)]
        for thread in threads:
            thread.start()
        codes = set()
        for _ in range(30):
            if os.fork() == 0:
                signal.alarm(100)
                os._exit(int(run([0])))
            codes.add(os.waitstatus_to_exitcode(os.wait()[1]))
        done.set()
        print(codes)
    """
    assert run_script(script) == "{1}\n"


@pytest.mark.parametrize("result", ["Identity(large)", "CumSum(large, axis)"])
def test_a_session_works_after_running_out_of_memory(result):
    """The large tensor is an output in one model, and lies in the arena in the other."""
    model = text_model(
        f"""g (float[1] x, int64[1] shape) => (y) {{
            large = Expand(x, shape)
            all = {result}
            y = {"Identity" if "Identity" in result else "ReduceMax"}(all)
        }}""",
        axis=np.int64(0),
    )
    loaded, x = session(model), np.ones(1, np.float32)
    small = {"x": x, "shape": np.array([3])}
    expected = loaded.run(None, small)
    for size in (2**45, 2**50):
        with pytest.raises(errors.OutOfMemory, match="out of memory"):
            loaded.run(None, {"x": x, "shape": np.array([size])})
        np.testing.assert_array_equal(loaded.run(None, small), expected)


def test_the_limit_on_rank():
    def sum_over_axes(rank):
        model = text_model(
            "g (float[1] x) => (y) { deep = Reshape(x, ones) y = ReduceSum<keepdims = 0>(deep) }",
            ones=np.ones(rank, np.int64),
        )
        return run(model, {"x": np.ones(1, np.float32)})[0]

    assert sum_over_axes(128) == 1
    with pytest.raises(errors.Fail, match="129 axes, and the limit is 128"):
        sum_over_axes(129)


@pytest.mark.parametrize("op", ["Add", "Transpose", "ReduceSum", "Softmax", "Tile"])
def test_the_most_axes_that_numpy_has(op):
    x = np.ones([2, *[1] * 62, 2], np.float32)
    inputs = {"Add": [x, x], "Tile": [x, np.array([2] + [1] * 63)]}.get(op, [x])
    total = {"Add": 8, "Tile": 8, "Softmax": 2}.get(op, 4)
    assert run(*node_model(op, inputs, constants=range(1, len(inputs))))[0].sum() == total


def nested_branches(depth):
    def output(name):
        return [helper.make_empty_tensor_value_info(name)]

    def leaf(name):
        return helper.make_graph([helper.make_node("Neg", ["x"], [name])], name, [], output(name))

    model = text_model("g (bool c, float x) => (y0) { y0 = Identity(x) }")
    graph = model.graph
    for level in range(depth):
        # In place, as protobuf refuses to copy a deep message.
        node = helper.make_node(
            "If",
            ["c"],
            [f"y{level}"],
            else_branch=leaf(f"e{level}"),
            then_branch=leaf(f"y{level + 1}"),
        )
        graph.node[0].CopyFrom(node)
        graph = graph.node[0].attribute[1].g
    return model


def test_the_limit_on_nesting():
    feeds = {"c": np.array(True), "x": np.array(2, np.float32)}
    assert run(nested_branches(99), feeds)[0] == -2
    with pytest.raises(errors.InvalidGraph, match="nested more than 100 deep"):
        session(nested_branches(101))
