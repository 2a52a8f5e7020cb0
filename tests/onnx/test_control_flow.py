"""If, Loop and Scan."""

import threading

import numpy as np
import pytest

import sardonyx
from sardonyx import errors
from support import assert_close, check, optimized_ops, run, run_onnxruntime, session, text_model

X = np.arange(6, dtype=np.float32).reshape(2, 3)

BRANCHES = """g (bool c, float[n,m] x) => (y) {
    doubled = Add(x, x)
    y = If(%s) <then_branch = a () => (p) { p = MatMul(doubled, w) },
                else_branch = b () => (q) { q = Neg(x) }>
}"""


def test_if_reads_outer_values_and_weights():
    loaded = session(text_model(BRANCHES % "c", w=X.T.copy()))
    for condition, expected in [(True, 2 * X @ X.T), (False, -X)] * 2:
        assert_close(loaded.run(None, {"c": np.array(condition), "x": X}), [expected])


def test_if_on_a_constant_is_inlined():
    model = text_model(BRANCHES % "k", w=X.T.copy(), k=[True])
    assert "If" not in optimized_ops(model)
    check(model, {"c": np.array(False), "x": X}, expected=[2 * X @ X.T])


def test_a_fault_in_a_branch_is_raised_only_if_it_runs():
    model = text_model(
        """g (bool c, float[2,3] x) => (y) {
            t = If(c) <then_branch = a () => (p) { [misfit] p = MatMul(x, x) },
                       else_branch = b () => (q) { q = Neg(x) }>
            y = Abs(t)
        }"""
    )
    loaded = session(model)
    with pytest.raises(errors.InvalidArgument, match="misfit"):
        loaded.run(None, {"c": np.array(True), "x": X})
    assert_close(loaded.run(None, {"c": np.array(False), "x": X}), [X])


def test_a_condition_has_one_element():
    model = text_model(BRANCHES.replace("bool c", "bool[k] c") % "c", w=X.T.copy())
    with pytest.raises(errors.InvalidArgument, match="one bool"):
        run(model, {"c": np.array([True, True]), "x": X})


def test_branches_of_equal_inputs_are_not_merged():
    model = text_model(
        """g (bool c, float[2,3] x) => (y, z) {
            y = If(c) <then_branch = a () => (p) { p = Neg(x) },
                       else_branch = b () => (q) { q = Abs(x) }>
            z = If(c) <then_branch = a () => (p) { p = Abs(x) },
                       else_branch = b () => (q) { q = Neg(x) }>
        }"""
    )
    check(model, {"c": np.array(True), "x": X}, expected=[-X, X])


def loop(body, outputs="y", start="x"):
    return f"""g (int64 count, bool go, float[n,m] x) => ({outputs}) {{
        {outputs} = Loop(count, go, {start}) <body = b {body}>
    }}"""


def feeds(count, go=True):
    return {"count": np.array(count), "go": np.array(go), "x": X}


DOUBLING = "(int64 i, bool c, v) => (c, w, float[2,3] s) { w = Add(v, v) s = Neg(w) }"


@pytest.mark.parametrize(
    ("count", "go", "trips"), [(3, True, 3), (3, False, 0), (0, True, 0), (-2, True, 0)]
)
def test_loop_trips(count, go, trips):
    items = np.array([-X * 2 ** (i + 1) for i in range(trips)], np.float32).reshape(trips, 2, 3)
    check(text_model(loop(DOUBLING, "y, all")), feeds(count, go), expected=[X * 2**trips, items])


def test_loop_ends_on_its_condition():
    body = "(int64 i, bool c, v) => (more, w, i) { w = Add(v, x) more = Less(i, limit) }"
    check(text_model(loop(body, "y, numbers"), limit=3), feeds(100), expected=[5 * X, np.arange(4)])


def test_carried_values_may_grow():
    body = "(int64 i, bool c, v) => (c, w, size) { w = Concat<axis=0>(v, x) size = Size(v) }"
    text = loop(body, "y, sizes").replace("[n,m]", "[2,3]")
    check(text_model(text), feeds(3), expected=[np.tile(X, (4, 1)), np.array([6, 12, 18])])


def test_carried_values_may_change_rank():
    body = "(int64 i, bool c, v) => (c, w) { u = Unsqueeze(v, zero) w = Neg(u) }"
    check(text_model(loop(body), zero=[0]), feeds(3), expected=[-X[None, None, None]])


@pytest.mark.parametrize("length", [2, 9])
def test_a_size_may_travel_through_many_carried_values(length):
    names = [f"v{i}" for i in range(length)]
    body = f"""(int64 i, bool c, {", ".join(names)}) => (c, {", ".join(names[1:])}, w, size) {{
        w = Concat<axis=0>({names[-1]}, x)
        size = Size(v0)
    }}"""
    outputs = ", ".join(f"y{i}" for i in range(length + 1))
    model = text_model(loop(body, outputs, ", ".join(["x"] * length)).replace("[n,m]", "[2,3]"))
    assert list(run(model, feeds(length + 2))[-1]) == [6] * length + [12, 18]


def test_collected_items_must_keep_their_shape():
    body = "(int64 i, bool c, v) => (c, w, v) { w = Concat<axis=0>(v, x) }"
    with pytest.raises(errors.InvalidArgument, match=r"Loop.*\[2,3\].*\[4,3\]"):
        run(text_model(loop(body, "y, all")), feeds(2))


def test_a_fault_in_a_body_is_raised_only_if_it_runs():
    body = "(int64 i, bool c, v) => (c, w) { [misfit] w = MatMul(v, v) }"
    loaded = session(text_model(loop(body).replace("[n,m]", "[2,3]")))
    assert_close(loaded.run(None, feeds(0)), [X])
    with pytest.raises(errors.InvalidArgument, match="misfit"):
        loaded.run(None, feeds(1))


@pytest.mark.parametrize("depth", [2, 12])
def test_nested_loops(depth):
    text = f"w{depth} = Concat<axis=0>(v{depth}, x)"
    for level in reversed(range(depth)):
        n = level + 1
        count = "count" if level < 2 else "one"
        body = f"b (int64 i{n}, bool c{n}, v{n}) => (c{n}, w{n}) {{ {text} }}"
        text = f'w{level} = Loop({count}, "", v{level}) <body = {body}>'
    model = text_model(
        f"g (int64 count, float[2,3] x) => (w0) {{ v0 = Identity(x) {text} }}", one=1
    )
    check(model, {"count": np.array(3), "x": X}, expected=[np.tile(X, (10, 1))])


def test_an_endless_loop_can_be_cancelled():
    loaded = session(text_model(loop("(int64 i, bool c, v) => (c, v) {}")))
    options = sardonyx.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Cancelled):
        loaded.run(None, feeds(2**62), options)
    assert_close(loaded.run(None, feeds(2)), [X])


def scan(attributes=""):
    return text_model(
        f"""g (float[?,?] start, float[?,?,?] a, float[?,?,?] b) => (y, all) {{
            y, all = Scan(start, a, b) <num_scan_inputs = 2, {attributes}
                body = s (float[?,?] v, float[?,?] p, float[?,?] q) => (w, item) {{
                    product = Mul(v, p)
                    w = Add(product, q)
                    item = Neg(w)
                }}>
        }}"""
    )


@pytest.mark.parametrize("seed", range(12))
def test_scan_axes_and_directions(seed):
    rng = np.random.default_rng(seed)
    axes = rng.integers(-3, 3, 3).tolist()
    backwards = rng.integers(0, 2, 3).tolist()
    model = scan(
        f"scan_input_axes = {axes[:2]}, scan_output_axes = {axes[2:]},"
        f"scan_input_directions = {backwards[:2]}, scan_output_directions = {backwards[2:]},"
    )
    a, b = rng.random((2, 4, 2, 3), np.float32)
    state, items = X, []
    for p, q in zip(a[:: -1 if backwards[0] else 1], b[:: -1 if backwards[1] else 1], strict=True):
        state = state * p + q
        items.append(-state)
    inputs = {"start": X, "a": np.moveaxis(a, 0, axes[0]), "b": np.moveaxis(b, 0, axes[1])}
    check(model, inputs, expected=[state, np.stack(items[:: -1 if backwards[2] else 1], axes[2])])


def test_scanned_inputs_must_be_equally_long():
    with pytest.raises(errors.InvalidArgument, match=r"Scan.*2 and 3"):
        run(scan(), {"start": X, "a": np.stack([X] * 2), "b": np.stack([X] * 3)})


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_of_opset_8_with_lengths(direction):
    model = text_model(
        f"""g (int64[2] lengths, float[2,3] start, float[2,4,3] a) => (y, all) {{
            y, all = Scan(lengths, start, a) <num_scan_inputs = 1, directions = [{direction}],
                body = s (float[3] v, float[3] p) => (float[3] w, float[3] item) {{
                    w = Sub(p, v)
                    item = Neg(w)
                }}>
        }}""",
        opset=8,
    )
    a = np.random.default_rng(0).random((2, 4, 3), np.float32)
    check(model, {"lengths": np.array([2, 4]), "start": X, "a": a}, run_onnxruntime)
    with pytest.raises(errors.InvalidArgument, match="Scan"):
        run(model, {"lengths": np.array([2, 5]), "start": X, "a": a})
