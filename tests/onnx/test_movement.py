"""Shape and movement operators, against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from support import check, check_node, run_node, run_onnxruntime, run_reference, session, text_model
from support.arrays import ints, random_shape, sample

WIDTHS = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]


@pytest.mark.parametrize("dtype", [*WIDTHS, np.bool_, ml_dtypes.int4])
def test_transpose(dtype):
    rng = np.random.default_rng(0)
    for _ in range(25):
        x = sample(rng, random_shape(rng, rng.integers(1, 8)), dtype)
        perm = rng.permutation(x.ndim).tolist()
        check_node("Transpose", [x], expected=[x.transpose(perm)], perm=perm)
    check_node("Transpose", [x], expected=[x.T])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64])
def test_transpose_at_the_edges_of_vectors_and_tiles(dtype):
    rng = np.random.default_rng(0)
    name = np.dtype(dtype).name
    swap = session(
        text_model(f"g ({name}[a,b,c] x) => (y) {{ y = Transpose<perm=[0,2,1]>(x) }}"), threads=2
    )
    for rows, columns in itertools.product(
        [2, 3, 4, 5, 16, 33, 70, 5003], [2, 3, 4, 7, 17, 32, 131]
    ):
        for shape in (2, rows, columns), (2, columns, rows):
            x = sample(rng, shape, dtype)
            assert np.array_equal(swap.run(None, {"x": x})[0], x.transpose(0, 2, 1)), shape


def test_transpose_of_runs_of_every_length():
    rng = np.random.default_rng(0)
    swap = session(
        text_model("g (uint8[a,b,c] x) => (y) { y = Transpose<perm=[1,0,2]>(x) }"), threads=2
    )
    for run in [*range(1, 70), 128, 129, 1024, 1025, 20001]:
        x = sample(rng, (19, 5, run), np.uint8)
        assert np.array_equal(swap.run(None, {"x": x})[0], x.transpose(1, 0, 2)), run


@pytest.mark.parametrize("dtype", WIDTHS)
def test_slice(dtype):
    rng = np.random.default_rng(1)
    for trial in range(40):
        x = sample(rng, [*random_shape(rng, rng.integers(0, 3)), rng.choice([5, 64, 131])], dtype)
        axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]
        steps = rng.choice([1, 1, 2, -1, 3, -2, 2**63 - 1, -(2**63)], len(axes))
        starts = [rng.integers(-x.shape[a], x.shape[a] + 3) for a in axes]
        ends = [rng.choice([rng.integers(-9, 9), 2**63 - 1 if s > 0 else -(2**63)]) for s in steps]
        index = [slice(None)] * x.ndim
        for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
            index[axis] = slice(*map(int, bounds))
        inputs = [x, ints(starts), ints(ends), ints(axes - x.ndim * (trial % 2)), ints(steps)]
        constants = [3, 4] if trial % 3 else [1, 2, 3, 4]
        check_node(
            "Slice", inputs, expected=[x[tuple(index)]], constants=constants, dynamic=trial % 2
        )


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_pad_crops_first_and_may_be_longer_than_the_axis(mode, dtype):
    rng = np.random.default_rng(2)
    for trial in range(20):
        x = sample(rng, random_shape(rng, rng.integers(1, 4), least=1), dtype)
        pads = np.array(
            [[rng.integers(-((n - 1) // 2), 25) * rng.integers(2) for n in x.shape] for _ in "ab"]
        )
        kept = x[
            tuple(slice(max(-a, 0), n + min(b, 0)) for n, a, b in zip(x.shape, *pads, strict=True))
        ]
        options = {"constant_values": 7} if mode == "constant" else {}
        expected = np.pad(kept, np.maximum(pads.T, 0), mode, **options)
        inputs = [x, ints(pads.ravel()), dtype(7)]
        check_node(
            "Pad", inputs, expected=[expected], mode=mode, constants=[1][: trial % 2], threads=2
        )


def test_pad_of_nothing_and_of_strings():
    x = np.float32([1, 2, 3])
    check_node("Pad", [x, ints([-5, 4])], expected=[np.zeros(2, np.float32)])
    check_node("Pad", [x[:0], ints([1, 1]), np.float32(4)], expected=[np.float32([4, 4])])
    words = np.array([["a", "b"]], object)
    check_node(
        "Pad", [words, ints([1, 0]), None, ints([-1])], expected=[np.array([["", "a", "b"]])]
    )


@pytest.mark.parametrize("dtype", WIDTHS)
def test_concat_and_split(dtype):
    rng = np.random.default_rng(3)
    for trial in range(15):
        shape = random_shape(rng, rng.integers(1, 4))
        axis = int(rng.integers(-len(shape), len(shape)))
        sizes = rng.choice([0, 1, 2, 3, 9, 40], rng.integers(1, 6))
        shape[axis] = sizes.sum()
        x = sample(rng, shape, dtype)
        parts = np.split(x, sizes.cumsum()[:-1], axis)
        check_node("Concat", parts, expected=[x], axis=axis, dynamic=trial % 2)
        options = {"outputs": len(parts), "constants": [1][: trial % 3], "dynamic": trial % 2}
        check_node("Split", [x, ints(sizes)], expected=parts, axis=axis, **options)


@pytest.mark.parametrize("shape", [(1, 200_001), (7, 30_011), (9001, 23)])
def test_concat_on_threads(shape):
    x = sample(np.random.default_rng(4), shape, np.int32)
    check_node("Concat", np.split(x, [1, shape[1] // 3], 1), expected=[x], axis=1, threads=2)


def test_split_into_more_parts_than_are_tracked():
    x = np.arange(200)
    check_node("Split", [x, ints([2] * 100)], expected=np.split(x, 100), outputs=100, dynamic=True)
    check_node(
        "Split",
        [x],
        expected=np.split(x, range(3, 200, 3)),
        outputs=67,
        num_outputs=67,
        dynamic=True,
    )


@pytest.mark.parametrize("dtype", WIDTHS)
def test_gather_expand_and_tile(dtype):
    rng = np.random.default_rng(5)
    for trial in range(15):
        x = sample(rng, random_shape(rng, rng.integers(1, 4), least=1), dtype)
        options = {"constants": [1][: trial % 2], "dynamic": trial % 3 == 0, "threads": 2}
        axis = int(rng.integers(-x.ndim, x.ndim))
        shape = [[], [1], [0], [2, 3], [700]][trial % 5]
        indices = rng.integers(
            -x.shape[axis], x.shape[axis], shape, [np.int32, np.int64][trial % 2]
        )
        expected = np.asarray(x.take(indices, axis), dtype)
        check_node("Gather", [x, indices], expected=[expected], axis=axis, **options)

        repeats = rng.choice([0, 1, 1, 2, 3, 5], x.ndim)
        check_node("Tile", [x, ints(repeats)], expected=[np.tile(x, repeats)], **options)

        thin = x[tuple(slice(rng.choice([1, n])) for n in x.shape)]
        target = [2, *(rng.choice([1, 37 if m == 1 else m]) for m in thin.shape)]
        expected = np.broadcast_to(thin, np.broadcast_shapes(thin.shape, target))
        check_node("Expand", [thin, ints(target)], expected=[expected], **options)


X = np.arange(96, dtype=np.float32).reshape(1, 8, 2, 6)
CASES = [
    ("Shape", [X], {"start": -3, "end": 99}),
    ("Shape", [X], {"start": 3, "end": 1}),
    ("Size", [X], {}),
    ("Size", [np.float32(1)], {}),
    ("Reshape", [X, ints([0, 0, -1])], {}),
    ("Reshape", [X[:, :0], ints([0, 5])], {"allowzero": 1}),
    ("Flatten", [X], {"axis": 0}),
    ("Flatten", [X], {"axis": 4}),
    ("Flatten", [X], {"axis": -1}),
    ("Squeeze", [X[:, :, :1]], {}),
    ("Squeeze", [X[:, :, :1], ints([-2])], {}),
    ("Squeeze", [X], {"axes": [0], "opset": 11}),
    ("Unsqueeze", [X, ints([5, -6])], {}),
    ("Unsqueeze", [X], {"axes": [1, -1], "opset": 11}),
    ("ConstantOfShape", [ints([2, 70])], {}),
    ("ConstantOfShape", [ints([])], {"value": np.int8([3])}),
    ("Range", [np.float32(1), np.float32(-2), np.float32(-0.75)], {}),
    ("Range", [np.int16(-30000), np.int16(30000), np.int16(7000)], {}),
    ("Range", [np.int64(5), np.int64(2), np.int64(1)], {}),
    ("Split", [X], {"axis": 1, "outputs": 3, "num_outputs": 3}),
    ("Split", [X], {"axis": 3, "outputs": 3, "opset": 13}),
    ("Split", [X], {"axis": 3, "outputs": 2, "split": [1, 5], "opset": 11}),
    ("Slice", [X], {"starts": [0, 1], "ends": [1, -2], "opset": 9}),
    ("Slice", [X, np.int32([0, 2]), np.int32([1, 99])], {}),
    ("Pad", [X], {"pads": [0, 0, 1, 2, 0, 1, 0, 0], "value": 1.5, "opset": 10}),
    ("CenterCropPad", [X, ints([5, 9])], {"axes": [1, -1]}),
    ("DepthToSpace", [X], {"blocksize": 2}),
    ("DepthToSpace", [X], {"blocksize": 2, "mode": "CRD"}),
    ("SpaceToDepth", [X], {"blocksize": 2}),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[case[0] for case in CASES])
def test_against_both_oracles(op, inputs, options):
    check_node(op, inputs, run_onnxruntime, **options, constants=range(1, 3))
    check_node(op, inputs, run_reference, **options, dynamic=True)


def test_first_opsets():
    check_node("Reshape", [X], expected=[X.reshape(8, 12)], shape=[8, -1], opset=1)
    check_node("Concat", [X, X], expected=[np.concatenate([X, X], 1)], opset=1)
    check_node(
        "Tile", [X, np.float32(2), np.float32(3)], expected=[np.tile(X, (1, 1, 1, 2))], opset=1
    )
    check_node("Pad", [X], expected=[np.pad(X, 1)], paddings=[1] * 8, opset=1)


def test_a_view_keeps_its_elements_when_its_source_could_be_overwritten():
    model = text_model(
        """g (float[n,4] x) => (head, y) {
            t = Neg(x)
            head = Slice(t, zero, one)
            y = Exp(t)
        }""",
        zero=ints([0]),
        one=ints([1]),
    )
    check(model, {"x": X.reshape(-1, 4) / 96})


BAD = [
    ("Gather", [X, ints([0, 8])], {"axis": 1}, "index 8 is out of range for an axis of size 8"),
    ("Gather", [X, np.int32(-9)], {"axis": 1}, "index -9 is out of range"),
    ("Gather", [X, ints([0, 0, 0, -(2**63), 0])], {"axis": 1}, "out of range"),
    ("Gather", [X[:, :0], ints([0, 0])], {"axis": 1}, "out of range"),
    ("Gather", [X, np.float32([0])], {}, "indices must be int32 or int64"),
    ("Split", [X, ints([3, 4])], {"axis": 1, "outputs": 2}, "must add up"),
    ("Split", [X, ints([-1, 9])], {"axis": 1, "outputs": 2}, "must add up"),
    ("Split", [X], {"axis": 1, "outputs": 3, "opset": 13}, "must add up"),
    ("Reshape", [X, ints([5, -1])], {}, "cannot reshape"),
    ("Transpose", [X], {"perm": [0, 1]}, "no permutation"),
    ("Concat", [X, X[:, :1]], {"axis": 2}, "cannot join"),
    ("Squeeze", [X, ints([1])], {}, "its size is not 1"),
    ("Slice", [X, ints([0]), ints([1]), ints([0]), ints([0])], {}, "step must not be zero"),
    ("Pad", [X[:, :0], ints([1] * 8)], {"mode": "edge"}, "left to pad with"),
    ("Pad", [X, ints([2**62] * 8)], {}, "overflows"),
    ("Pad", [X, ints([-9] * 8)], {}, "would have the shape"),
    ("Tile", [X, ints([1, 1, 1, -1])], {}, "would have the shape"),
    ("Expand", [X, ints([2, 1, 1, 3, 1])], {}, "do not broadcast"),
    ("Range", [np.float32(0), np.float32(1), np.float32(0)], {}, "there is no range"),
    ("DepthToSpace", [X], {"blocksize": 3}, "cannot reshape"),
]


@pytest.mark.parametrize(("op", "inputs", "options", "cause"), BAD, ids=[case[0] for case in BAD])
@pytest.mark.parametrize("dynamic", [False, True])
def test_bad_input_names_the_node_and_the_cause(op, inputs, options, cause, dynamic):
    with pytest.raises(Exception, match=f"subject.*{cause}"):
        run_node(op, inputs, dynamic=dynamic, **options)
