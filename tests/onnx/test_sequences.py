"""Sequences and optionals."""

import numpy as np
import pytest

from sardonyx import errors
from support import assert_close, check, optimized_ops, run, run_node, session, text_model

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
WORDS = np.array([str(n) * 20 for n in range(24)], object).reshape(X.shape)
ITEMS = [X, X[0], X[:0]]


@pytest.mark.parametrize(
    "x", [X, WORDS, X.astype(np.int8), X[:0]], ids=["float", "string", "int8", "empty"]
)
@pytest.mark.parametrize(
    ("axis", "lengths", "cuts"),
    [(1, None, [1, 2]), (-1, 3, [3]), (2, [1, 0, 3], [1, 1]), (1, 7, [])],
)
def test_split(x, axis, lengths, cuts):
    assert_close(run_node("SplitToSequence", [x, lengths], axis=axis), [np.split(x, cuts, axis)])


@pytest.mark.parametrize("lengths", [0, -1, [1, 1], [4, -1], [[3]]])
def test_split_refuses_bad_lengths(lengths):
    with pytest.raises(errors.InvalidArgument, match="subject"):
        run_node("SplitToSequence", [X, lengths], axis=1)


@pytest.mark.parametrize(("shape", "known"), [("2,3,4", True), ("n,3,4", True), ("2,m,4", False)])
def test_unbind_and_stack_need_no_sequence_when_sizes_are_known(shape, known):
    model = text_model(
        f"""g (float[{shape}] x) => (y, count) {{
            parts = SplitToSequence<axis=1, keepdims=0>(x)
            count = SequenceLength(parts)
            a = SequenceAt(parts, last)
            b = SequenceAt(parts, first)
            none = SequenceEmpty()
            one = SequenceInsert(none, b)
            two = SequenceInsert(one, a, first)
            y = ConcatFromSequence<axis=-1, new_axis=1>(two)
        }}""",
        first=0,
        last=-1,
    )
    check(model, {"x": X}, expected=[np.stack([X[:, 2], X[:, 0]], -1), np.array(3)])
    assert any("Sequence" in op for op in optimized_ops(model)) != known


def editing(node):
    return session(
        text_model(f"g (seq(float) s, int64 i) => (y, s) {{ [subject] y = {node} }}", w=X[1])
    )


@pytest.mark.parametrize("i", range(-5, 6))
def test_positions(i):
    inserted = [*ITEMS[:i], X[1], *ITEMS[i:]] if -3 <= i <= 3 else None
    item = ITEMS[i] if -3 <= i < 3 else None
    erased = None if item is None else [other for other in ITEMS if other is not item]
    results = {
        "SequenceInsert(s, w, i)": inserted,
        "SequenceAt(s, i)": item,
        "SequenceErase(s, i)": erased,
    }
    for node, expected in results.items():
        if expected is None:
            with pytest.raises(errors.InvalidArgument, match=f"subject.*position {i} "):
                editing(node).run(None, {"s": ITEMS, "i": np.array(i)})
        else:
            assert_close(editing(node).run(None, {"s": ITEMS, "i": np.array(i)}), [expected, ITEMS])


@pytest.mark.parametrize("node", ["SequenceErase(s)", "ConcatFromSequence<axis=0>(s)"])
def test_an_empty_sequence_is_refused(node):
    with pytest.raises(errors.InvalidArgument, match=r"subject.*empty"):
        editing(node).run(None, {"s": [], "i": np.array(0)})


def test_items_have_one_type():
    with pytest.raises(errors.InvalidArgument, match=r"subject.*float.*int64"):
        editing("SequenceInsert(s, i)")


@pytest.mark.parametrize("dtype", [1, 8])
def test_appending_in_a_loop(dtype):
    model = text_model(
        f"""g (int64 count) => (y) {{
            none = SequenceEmpty<dtype={dtype}>()
            all = Loop(count, "", none) <body = b (int64 i, bool c, s) => (c, t) {{
                item = Cast<to={dtype}>(i)
                t = SequenceInsert(s, item)
            }}>
            joined = ConcatFromSequence<axis=0, new_axis=1>(all)
            y = Cast<to=7>(joined)
        }}"""
    )
    # Copying the list in each iteration would take minutes.
    assert_close(run(model, {"count": np.array(100_000)}), [np.arange(100_000)])


def test_sequence_map_over_mixed_ranks():
    model = text_model(
        """g (seq(float) s, seq(float) t, float k) => (y) {
            y = SequenceMap(s, k, t) <body = b (p, q, r) => (z) { m = Mul(p, q) z = Sub(m, r) }>
        }"""
    )
    k = np.array(3, np.float32)
    check(model, {"s": ITEMS, "t": ITEMS, "k": k}, expected=[[2 * item for item in ITEMS]])
    check(model, {"s": [], "t": [], "k": k}, expected=[[]])
    with pytest.raises(errors.InvalidArgument, match="3 and 2"):
        run(model, {"s": ITEMS, "t": ITEMS[:2], "k": k})


def test_an_optional_input_chooses_a_branch():
    loaded = session(
        text_model(
            """g (float[2,3,4] x, optional(float[4]) bias) => (y, bias) {
                given = OptionalHasElement(bias)
                y = If(given) <then_branch = a () => (p) { b = OptionalGetElement(bias)
                                                           p = Add(x, b) },
                               else_branch = b () => (q) { q = Neg(x) }>
            }"""
        )
    )
    assert_close(loaded.run(None, {"x": X}), [-X, None])
    assert_close(loaded.run(None, {"x": X, "bias": X[0, 1]}), [X + X[0, 1], X[0, 1]])
    assert_close(loaded.run(None, {"x": X, "bias": None}), [-X, None])


def test_an_empty_optional_has_no_element():
    model = text_model("g (optional(float[4]) x) => (y) { [subject] y = OptionalGetElement(x) }")
    with pytest.raises(errors.InvalidArgument, match=r"subject.*empty"):
        run(model, {})
