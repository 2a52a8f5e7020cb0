"""Each kernel against the CPU back end, launched, captured and replayed."""

import numpy as np
import pytest
from gpu_cases import (
    BF16,
    CUDA,
    EXACT,
    FAST,
    PRODUCTS,
    attention,
    convolution,
    graph,
    linear,
    normal,
)

import sardonyx
from support import assert_close, running

pytestmark = pytest.mark.usefixtures("gpu")


def on_gpu(case, **options):
    cache = running.PROVIDERS[0][1]
    session = sardonyx.InferenceSession(
        case.model.SerializeToString(), providers=[(CUDA, cache | options)]
    )
    assert "CPUExecutionProvider" not in session.describe()
    return session


def on_cpu(case):
    return sardonyx.InferenceSession(case.model.SerializeToString()).run(None, case.feeds)


def runs(session, feeds):
    """The outputs of a first run and of a replay, with other data in between."""
    first = session.run(None, feeds)
    session.run(
        None,
        {name: np.flip(array).copy() for name, array in feeds.items() if array.ndim}
        | {name: array for name, array in feeds.items() if not array.ndim},
    )
    return first, session.run(None, feeds)


def assert_near(actual, expected):
    """Within a few roundings to half precision of the largest element."""
    share = 2e-2 if expected.dtype == BF16 else 3e-3
    assert_close(actual, expected, 0, share * float(np.abs(expected).max()))


@pytest.mark.parametrize("name", EXACT)
def test_default_precision(name):
    case = EXACT[name]()
    for outputs in runs(on_gpu(case), case.feeds):
        assert_close(outputs, on_cpu(case))


@pytest.mark.parametrize("name", FAST)
def test_fast_precision(name):
    case = FAST[name]()
    for outputs in runs(on_gpu(case, precision="fast"), case.feeds):
        assert_near(outputs[0], on_cpu(case)[0])


@pytest.mark.parametrize("name", PRODUCTS)
def test_every_candidate_of_a_product(name):
    case = PRODUCTS[name]()
    (expected,) = on_cpu(case)
    for options in [{}, *({"tuning_candidate": number} for number in range(36))]:
        first, replayed = runs(on_gpu(case, precision="fast", **options), case.feeds)
        assert_near(first[0], expected)
        np.testing.assert_array_equal(first, replayed, str(options))


@pytest.mark.parametrize(
    "make",
    [
        lambda: linear(256, 256, 512),
        lambda: convolution((4, 64, 20, 20), 64, (2, 4)),
        lambda: attention(70, 100),
    ],
)
def test_tf32_is_used_only_on_request(make):
    case = make()
    (expected,) = on_cpu(case)
    plain, rounded = (
        np.abs(on_gpu(case, use_tf32=on).run(None, case.feeds)[0] - expected).max() for on in (0, 1)
    )
    assert plain < 2e-5 < rounded < 1e-2


@pytest.mark.parametrize(
    "options",
    [{}, {"use_tf32": 1}, *({"precision": "fast", "tuning_candidate": n} for n in range(30))],
    ids=str,
)
@pytest.mark.parametrize("name", ["linear_large", "conv_large"])
def test_nan_passes_through_a_fused_relu(name, options):
    case = PRODUCTS[name]()
    case.feeds["x"][1, 2] = np.nan
    (actual,) = on_gpu(case, **options).run(None, case.feeds)
    assert np.isnan(actual[1]).all()
    assert np.isnan(actual).sum() == actual[1].size


def test_fast_precision_keeps_what_would_overflow_in_float32():
    body = "p = MatMul(x, w) s = Mul(p, p) t = ReduceSum(s, last) u = Sqrt(t) y = Div(p, u)"
    case = graph(body, {"x": normal(4, 64, scale=300)}, w=normal(64, 64), last=np.array([1]))
    assert_near(on_gpu(case, precision="fast").run(None, case.feeds)[0], on_cpu(case)[0])


def test_fast_gelu_is_within_a_rounding_of_the_exact_one():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    case = graph("y = Gelu(x)", {"x": x[np.isfinite(x)]})
    assert_close(on_gpu(case).run(None, case.feeds), on_cpu(case), 1e-3, 4e-5)
