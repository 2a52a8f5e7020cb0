"""Reductions, searches for extremes, running totals and determinants."""

import numpy as np
import pytest

from support import (
    assert_close,
    check,
    check_node,
    node_model,
    optimized_ops,
    run,
    run_node,
    text_model,
)

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceMax": np.max,
    "ReduceProd": np.prod,
    "ReduceL1": lambda x, **how: np.sum(np.abs(x), **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


def random_layout(rng):
    shape = rng.choice([1, 2, 3, 5, 8, 13, 33, 130, 600, 1025, 4099], rng.integers(1, 5))
    while shape.prod() > 300_000:
        shape[rng.integers(len(shape))] = 2
    return shape, rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]


@pytest.mark.parametrize("seed", range(120))
def test_any_axes(seed):
    rng = np.random.default_rng(seed)
    op = list(REDUCTIONS)[seed % len(REDUCTIONS)]
    shape, axes = random_layout(rng)
    x = rng.uniform(0.5, 2, shape).astype(rng.choice(["f", "f", "d"]))
    if op == "ReduceProd":
        x = np.where(rng.random(shape) < 20 / x.size, x, 1)
    keep = seed % 3 == 0
    expected = np.asarray(REDUCTIONS[op](x.astype("d"), axis=tuple(axes), keepdims=keep), x.dtype)
    check_node(
        op,
        [x, axes],
        expected=[expected],
        constants=[1],
        keepdims=int(keep),
        dynamic=seed % 2,
        threads=2,
    )


@pytest.mark.parametrize("seed", range(30))
def test_a_broadcast_chain_is_reduced_without_being_stored(seed):
    rng = np.random.default_rng(seed)
    shape, axes = random_layout(rng)
    x, mask = (
        rng.random(shape, "f"),
        rng.random(np.where(rng.random(len(shape)) < 0.5, 1, shape), "f"),
    )
    model = text_model(
        f"g (float{list(x.shape)} x, float{list(mask.shape)} m) => (y)"
        "{ p = Mul(x, m) y = ReduceSum(p, axes) }",
        axes=axes,
    )
    assert optimized_ops(model) == ["MapReduce"]
    expected = np.sum(x.astype("d") * mask, tuple(axes), keepdims=True).astype("f")
    check(model, {"x": x, "m": mask}, expected=[expected], threads=2)


def test_a_chain_with_another_reader_is_stored():
    model = text_model("g (float[9] x) => (p, y) { p = Exp(x) y = ReduceSum(p) }")
    assert optimized_ops(model) == ["Elementwise", "Reduce"]


@pytest.mark.parametrize("shape", [(4_000_000,), (1_000_000, 3), (200_000, 17)])
def test_long_sums_are_accurate_and_the_same_on_any_threads(shape):
    x = np.random.default_rng(0).random(shape, "f") + 100
    model, feeds = node_model("ReduceSum", [x, [0]], constants=[1], keepdims=0)
    alone = run(model, feeds)
    assert_close(alone, [np.asarray(x.sum(0, "d"), "f")], 5e-7, 0)
    assert_close(run(model, feeds, threads=2), alone, 0, 0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (37, 70), dtype, endpoint=True)
    for axis in 0, 1:
        for op, result in [
            ("ReduceSum", x.sum(axis, dtype)),
            ("ReduceProd", (x | 1).prod(axis, dtype)),
            ("ReduceMin", x.min(axis)),
            ("ReduceMax", x.max(axis)),
        ]:
            check_node(
                op,
                [x | 1 if op == "ReduceProd" else x, [axis]],
                expected=[result],
                constants=[1],
                keepdims=0,
            )
        check_node("ArgMax", [x], axis=axis)
        check_node("CumSum", [x, axis], expected=[x.cumsum(axis, dtype)], constants=[1])
    check_node(
        "ReduceMean",
        [np.array([limits.max // 2] * 2, dtype)],
        expected=[np.array([limits.max // 2], dtype)],
    )
    check_node("ReduceMin", [x[:0, 0]], expected=[np.array([limits.max], dtype)])


@pytest.mark.parametrize(
    ("op", "identity"),
    [
        ("Sum", 0),
        ("Prod", 1),
        ("Max", -np.inf),
        ("Min", np.inf),
        ("Mean", np.nan),
        ("L2", 0),
        ("LogSumExp", -np.inf),
    ],
)
def test_an_empty_axis_gives_the_identity(op, identity):
    expected = np.full((2, 1, 3), identity, "f")
    check_node(
        f"Reduce{op}",
        [np.zeros((2, 0, 3), "f"), [1]],
        expected=[expected],
        constants=[1],
        dynamic=True,
    )


def test_bools():
    x = np.eye(40, 70, dtype=bool)
    check_node("ReduceMax", [x, [0]], constants=[1])
    check_node("ReduceMin", [~x, [0]], constants=[1])
    assert run_node("ReduceMin", [x[:0, 0]])[0].view(np.uint8).tolist() == [1]


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin", "ArgMax", "ArgMin"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_nan_wins_wherever_it_is(op, axis):
    x = np.where(np.eye(45, dtype=bool), np.nan, np.random.default_rng(0).random((45, 45))).astype(
        "f"
    )
    if op.startswith("Arg"):
        check_node(op, [x], axis=axis, keepdims=0, expected=[np.arange(45)])
    else:
        check_node(op, [x, [axis]], constants=[1], keepdims=0, expected=[np.diag(x)])


def test_results_in_range_survive_terms_out_of_range():
    huge = np.full(100, 3e38, "f")
    check_node("ReduceMean", [huge], expected=[huge[:1]])
    check_node("ReduceL2", [np.float32([3e30, 4e30])], expected=[np.float32([5e30])])
    check_node("ReduceL2", [np.float32([3e-30, 4e-30])], expected=[np.float32([5e-30])], atol=0)
    check_node("ReduceLogSumExp", [np.float32([1000, -np.inf])], expected=[np.float32([1000])])


@pytest.mark.parametrize("seed", range(40))
def test_extremes_and_running_totals_on_any_axis(seed):
    rng = np.random.default_rng(seed)
    shape, (axis, *_) = random_layout(rng)
    x = rng.integers(-5, 5, shape).astype(["f", "d", "i", "q"][seed % 4])
    flags = rng.integers(0, 2, 3).tolist()
    check_node(
        ["ArgMax", "ArgMin"][flags[0]], [x], axis=int(axis), select_last_index=flags[1], threads=2
    )
    ordered = np.flip(x, axis) if flags[2] else x
    totals = ordered.cumsum(axis, x.dtype) - ordered * flags[1]
    expected = np.flip(totals, axis) if flags[2] else totals
    check_node(
        "CumSum",
        [x, axis],
        expected=[expected],
        constants=[1],
        exclusive=flags[1],
        reverse=flags[2],
        threads=2,
    )


def test_an_empty_axis_has_no_extreme():
    with pytest.raises(Exception, match=r"subject.*no extreme"):
        run_node("ArgMax", [np.zeros((0, 2), "f")], dynamic=True)


@pytest.mark.parametrize("size", [0, 1, 2, 3, 30])
def test_determinants(size):
    x = np.random.default_rng(size).normal(size=(5, size, size))
    x[0, :1] = 0
    check_node("Det", [x], expected=[np.linalg.det(x)])


def test_a_determinant_survives_partial_products_out_of_range():
    check_node("Det", [np.diag([1e200, 1e200, 1e-200, 1e-200])], expected=[np.float64(1)])
