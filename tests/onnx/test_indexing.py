"""The operators that read, write or find elements by index."""

import ml_dtypes
import numpy as np
import pytest

from support import check, check_node, run_node, run_onnxruntime, run_reference, session, text_model
from support.arrays import ints, random_shape, sample

DTYPES = [np.int8, np.float16, np.float32, np.int64, np.float64, np.bool_, object]
REDUCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def element_indices(rng, x):
    """Returns an axis, indices along it, and NumPy's index for the same places."""
    axis = int(rng.integers(-x.ndim, x.ndim))
    shape = [rng.choice([n, rng.integers(n + 1)]) for n in x.shape]
    shape[axis] = rng.choice([1, 3, 150])
    indices = rng.integers(-x.shape[axis], x.shape[axis], shape, rng.choice([np.int32, np.int64]))
    places = list(np.indices(shape))
    places[axis] = indices
    return axis, indices, tuple(places)


def tuple_indices(rng, sizes, shape):
    return np.stack([rng.integers(-n, n, shape) for n in sizes], -1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gather_and_scatter(dtype):
    rng = np.random.default_rng(0)
    for trial in range(12):
        x = sample(rng, random_shape(rng, rng.integers(1, 5), least=1), dtype)
        options = {"dynamic": trial % 2, "threads": 2}
        axis, indices, places = element_indices(rng, x)
        check_node("GatherElements", [x, indices], expected=[x[places]], axis=axis, **options)
        updates, y = sample(rng, indices.shape, dtype), x.copy()
        y[places] = updates
        check_node("ScatterElements", [x, indices, updates], expected=[y], axis=axis, **options)

        batch = int(rng.integers(x.ndim))
        sizes = x.shape[batch : rng.integers(batch, x.ndim) + 1]
        indices = tuple_indices(rng, sizes, (*x.shape[:batch], 2, 3))
        places = (*np.indices(indices.shape[:-1])[:batch], *np.moveaxis(indices, -1, 0))
        check_node("GatherND", [x, indices], expected=[x[places]], batch_dims=batch, **options)
        indices = tuple_indices(rng, x.shape[: batch + 1], (5,))
        updates, y = sample(rng, (5, *x.shape[batch + 1 :]), dtype), x.copy()
        y[tuple(indices.T)] = updates
        check_node("ScatterND", [x, indices, updates], expected=[y], **options)


@pytest.mark.parametrize("count", [40, 1300])
def test_gather_elements_along_long_rows(count):
    rng = np.random.default_rng(6)
    x, indices = sample(rng, (3, 4, 50), np.float32), rng.integers(-50, 50, (3, 4, count))
    expected = [np.take_along_axis(x, indices, -1)]
    check_node("GatherElements", [x, indices], expected=expected, axis=-1, threads=2)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float32, np.bool_])
def test_scatter_reductions(reduction, dtype):
    rng = np.random.default_rng(1)
    for shape in (7,), (40, 9, 11), (30, 200):
        x = sample(rng, shape, dtype, 3)
        axis, indices, places = element_indices(rng, x)
        tuples = tuple_indices(rng, shape[:1], (600,))
        for op, index, at, options in (
            ("ScatterElements", indices, places, {"axis": axis}),
            ("ScatterND", tuples, tuple(tuples.T), {}),
        ):
            updates, y = sample(rng, x[at].shape, dtype, 3), x.copy()
            if dtype is np.float32:
                updates.flat[::97] = np.nan
            with np.errstate(all="ignore"):
                REDUCTIONS[reduction].at(y, at, updates)
            check_node(
                op, [x, index, updates], expected=[y], reduction=reduction, threads=2, **options
            )


@pytest.mark.parametrize("x", [ints([2**63 - 1, -7, 4]), np.float64([1e308, -np.inf, 4])])
def test_scatter_mean_rounds_down_and_does_not_overflow(x):
    updates = np.array([x[0], x[0], 0], x.dtype)
    expected = np.array([x[0], x[1] // 2 if x.dtype == np.int64 else x[1], 4], x.dtype)
    for op, indices in ("ScatterElements", ints([0, 0, 1])), ("ScatterND", ints([[0], [0], [1]])):
        check_node(op, [x, indices, updates], expected=[expected], reduction="mean", opset=29)


def test_scatter_in_place_spares_what_is_still_needed():
    model = text_model(
        """g (float[4] x, int64[4] i) => (y, z) {
            t = Neg(x)
            y = ScatterElements(t, i, t)
            z = ScatterElements<reduction="add">(x, i, y)
        }"""
    )
    x = np.float32([1, 2, 3, 4])
    check(model, {"x": x, "i": ints([3, 2, 1, 0])})
    assert x.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(mode):
    rng = np.random.default_rng(2)
    for axis in 1, -2, 3:
        x = sample(rng, (3, 5, 6, 7), np.float16)
        update = sample(rng, x.take(range(3), axis).shape, np.float16)
        starts = ints([0, 2, 1] if mode == "linear" else [4, 6, 17])
        check_node("TensorScatter", [x, update, starts], axis=axis, mode=mode, opset=24)
        check_node("TensorScatter", [x, update], axis=axis, mode=mode, opset=24)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, np.float16, np.int8, np.uint32, np.int64]
)
def test_top_k_is_stable_and_ranks_nan_highest(dtype, largest):
    rng = np.random.default_rng(3)
    for length, k in (
        (1, 1),
        (9, 2),
        (70, 24),
        (70, 25),
        (70, 70),
        (900, 1),
        (900, 5),
        (900, 130),
        (900, 900),
    ):
        x = (rng.normal(size=(3, length)) * 30).round(1).astype(np.float32)
        x[1] = np.sort(x[1])
        if np.dtype(dtype).kind == "f":
            x[2, ::7] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], x[2, ::7].shape)
            x = x.astype(dtype)
        else:
            x = x.astype(np.int64).astype(dtype)
        for axis, data in (-1, x), (0, x.T.copy()):
            check_node("TopK", [data, ints([k])], axis=axis, largest=largest, outputs=2, threads=2)


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.float32, np.int64, ml_dtypes.bfloat16, np.complex64]
)
def test_non_zero_and_compress(dtype):
    rng = np.random.default_rng(4)
    for shape in [*(random_shape(rng, rank) for rank in (1, 2, 3, 4)), (0, 3), (3, 70, 101)]:
        x = sample(rng, shape, dtype, 2)
        check_node("NonZero", [x], dynamic=True, threads=2)
        axis = int(rng.integers(x.ndim))
        check_node("Compress", [x, rng.random(x.shape[axis]) < 0.6], axis=axis)
        check_node("Compress", [x, rng.random(x.size // 2) < 0.3], threads=2)


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, np.int8, np.int64, np.bool_, np.complex64]
)
def test_unique(dtype, is_sorted):
    rng = np.random.default_rng(5)
    for shape, axis, most in (
        ((30,), None, 9),
        ((9, 50), None, 900),
        ((40, 2), 0, 3),
        ((2, 30, 2), -2, 2),
    ):
        x = (rng.integers(0, most, shape) - most // 2).astype(dtype)
        check_node("Unique", [x], axis=axis, sorted=is_sorted, outputs=4, dynamic=True)


def test_unique_strings_zeros_and_nans():
    words = np.array(["b", "", "ab", "b", "a"], object)
    check_node("Unique", [words], run_onnxruntime, outputs=4)
    x = np.float32([np.nan, 0, -0.0, -np.nan, -1])
    check_node("Unique", [x], outputs=4)


X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
CASES = [
    ("Scatter", [X[0], ints([[1, 3]]), X[1, :1, :2]], {"axis": 1, "opset": 10}),
    ("TopK", [X], {"k": 2, "outputs": 2, "opset": 9}),
    ("OneHot", [ints([[0, -1], [7, -5]]), np.int64(4), np.float32([2, 5])], {"axis": 1}),
    ("OneHot", [np.float32([2, 0]), np.float32(3), np.float32([0, 1])], {"axis": 0}),
    ("EyeLike", [X[0]], {"k": -1}),
    ("EyeLike", [X[0]], {"k": 2, "dtype": 7}),
    ("Trilu", [X], {}),
    ("Trilu", [X * np.float32(np.nan), np.int64(-1)], {"upper": 0}),
    ("Trilu", [X.astype(np.int64), np.int64(9)], {}),
    ("ReverseSequence", [X, ints([3, 0, 1, 2])], {}),
    ("ReverseSequence", [X, ints([4, 1, 3])], {"batch_axis": 0, "time_axis": 1}),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[case[0] for case in CASES])
def test_against_the_oracles(op, inputs, options):
    (expected, *_) = check_node(op, inputs, run_onnxruntime, **options, constants=[1])
    if op != "Scatter":
        (expected, *_) = check_node(op, inputs, run_reference, **options)
    np.testing.assert_array_equal(run_node(op, inputs, **options, dynamic=True)[0], expected)


def test_strings_and_extreme_diagonals():
    words = np.array([["a", "b"], ["c", ""]], object)
    check_node("Trilu", [words], expected=[np.array([["a", "b"], ["", ""]])])
    check_node("Trilu", [X, np.int64(2**63 - 1)], expected=[X], upper=0)
    check_node("NonZero", [words], expected=[ints([[0, 0, 1], [0, 1, 0]])])
    check_node("OneHot", [ints([1]), np.int64(2), words[0]], expected=[words[:1]])


BAD = [
    ("GatherElements", [X, ints([[[5]]])], {"axis": 2}, "index 5 is out of range"),
    ("GatherElements", [X, np.zeros((4, 1, 1), np.int64)], {"axis": 2}, "do not fit"),
    ("GatherND", [X, ints([[0, -5]])], {}, "index -5 is out of range"),
    ("GatherND", [X, ints([[0, 0, 0, 0]])], {}, "do not fit"),
    ("ScatterElements", [X, ints([[[3]]]), X[:1, :1, :1]], {}, "index 3 is out of range"),
    ("ScatterElements", [X, ints([[[0]]]), X], {}, "the updates must be"),
    ("ScatterND", [X, ints([[3]]), X[:1]], {"reduction": "add"}, "index 3 is out of range"),
    ("TensorScatter", [X, X[:, :2], ints([0, 3, 0])], {"opset": 24}, "cannot write 2 entries"),
    ("TopK", [X, ints([6])], {"outputs": 2}, "cannot take 6 of 5"),
    ("TopK", [X, ints([-1])], {"outputs": 2}, "cannot take -1"),
    ("Compress", [X, np.ones(4, bool)], {"axis": 0}, "out of range"),
    ("OneHot", [ints([0]), np.int64(-1), np.float32([0, 1])], {}, "depth must not be negative"),
    ("ReverseSequence", [X, ints([1, 1, 4, 1])], {}, "out of range"),
    ("ReverseSequence", [X, ints([1, 1, -1, 1])], {}, "out of range"),
]


@pytest.mark.parametrize(("op", "inputs", "options", "cause"), BAD, ids=[case[0] for case in BAD])
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_input_names_the_node_and_the_cause(op, inputs, options, cause, dynamic):
    with pytest.raises(Exception, match=f"subject.*{cause}"):
        run_node(op, inputs, dynamic=dynamic, **options)


@pytest.mark.parametrize("last", [0.0, -0.0, 1.0])
def test_scatter_into_a_constant(last):
    start = np.zeros(100_000, np.float32)
    start[-1] = last
    model = text_model(
        "g (int64[1] i, float[1] u) => (y) { y = ScatterElements(start, i, u) }", start=start
    )
    runner = session(model, threads=2)
    for index in 3, 70_000:
        [y] = runner.run(None, {"i": np.int64([index]), "u": np.float32([5])})
        expected = start.copy()
        expected[index] = 5
        assert y.tobytes() == expected.tobytes()
