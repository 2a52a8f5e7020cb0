"""The CPU provider's option precision="fast"."""

import numpy as np
import pytest

import sardonyx
from support import assert_close, node_model, run

rng = np.random.default_rng(0)


def run_fast(model, feeds, precision="fast", threads=1):
    options = sardonyx.SessionOptions(intra_op_num_threads=threads)
    providers = [("CPUExecutionProvider", {"precision": precision})]
    return sardonyx.InferenceSession(model.SerializeToString(), options, providers).run(None, feeds)


def dense(a, b, transposed=0):
    inputs = [a, b.T.copy() if transposed else b, np.ones(b.shape[1], np.float32)]
    return node_model("Gemm", inputs, transB=transposed, constants=[1, 2])


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("sizes", [(1, 64, 200), (2, 77, 64), (17, 768, 131), (130, 3001, 70)])
def test_the_error_is_within_its_bound(sizes, transposed):
    rows, depth, columns = sizes
    a = (rng.standard_normal((rows, depth)) * 10 ** rng.uniform(0, 9, (rows, 1))).astype(np.float32)
    b = (rng.standard_normal((depth, columns)) * 10 ** rng.uniform(0, 3, columns)).astype(
        np.float32
    )
    model, feeds = dense(a, b, transposed)
    (result,) = run_fast(model, feeds)
    a, b = a.astype(np.float64), b.astype(np.float64)
    lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=0))
    assert np.abs((result - (a @ b + 1)) / lengths).max() < 5e-5
    assert_close(run_fast(model, feeds, threads=2), [result], 0, 0)
    assert_close(run_fast(model, feeds, "exact"), run(model, feeds), 0, 0)


@pytest.mark.parametrize("row", [np.ones(4096), np.eye(1, 4096)[0], np.zeros(4096)])
def test_vectors_that_point_the_same_way_do_not_overflow(row):
    a = np.array([row, -row], np.float32)
    model, feeds = dense(a, np.tile(a.T, 32))
    assert_close(run_fast(model, feeds), run(model, feeds), rtol=2e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_spoils_only_itself(value):
    a = np.ones((3, 64), np.float32)
    a[1, 9] = value
    (result,) = run_fast(*dense(a, np.ones((64, 64), np.float32)))
    assert np.isfinite(result).sum(axis=1).tolist() == [64, 0, 64]


def test_an_unknown_precision_is_refused():
    with pytest.raises(sardonyx.errors.InvalidArgument, match="'exact' or 'fast'"):
        run_fast(*dense(np.ones((1, 1), np.float32), np.ones((1, 1), np.float32)), "rough")
