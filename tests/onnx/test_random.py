"""The random operators. They are seeded, and each bound is five or more standard errors wide."""

import math

import numpy as np
import pytest

from support import node_model, run, run_node, session, text_model

COUNT = 100_001


def assert_distributed(samples, cdf):
    """Kolmogorov's test, and one for correlation between neighbours."""
    ordered = np.sort(samples.astype("d"))
    assert np.abs(cdf(ordered) - np.linspace(0, 1, samples.size)).max() < 2.8 / math.sqrt(
        samples.size
    )
    for lag in 1, 2, 32:
        assert abs(np.corrcoef(samples[lag:], samples[:-lag])[0, 1]) < 5 / math.sqrt(samples.size)


@pytest.mark.parametrize(("code", "dtype"), [(1, "f"), (11, "d")])
def test_uniform_and_normal(code, dtype):
    (x,) = run_node("RandomUniform", [], shape=[COUNT], low=2.0, high=6.0, dtype=code, seed=1.0)
    assert x.dtype == dtype
    assert 2 <= x.min() <= x.max() <= 6
    assert_distributed(x, lambda v: (v - 2) / 4)
    (x,) = run_node("RandomNormalLike", [x], mean=1.0, scale=3.0, seed=2.0, dynamic=True)
    assert x.dtype == dtype
    assert_distributed(x, np.vectorize(lambda v: 0.5 + 0.5 * math.erf((v - 1) / 3 / math.sqrt(2))))


def test_a_seed_fixes_the_series_on_any_threads():
    model, _ = node_model("RandomNormal", [], shape=[COUNT], seed=7.0)
    first, second = session(model), session(model, threads=2)
    series = [[loaded.run(None, {})[0] for _ in range(2)] for loaded in (first, second)]
    np.testing.assert_array_equal(*series)
    assert abs(np.corrcoef(*series[0])[0, 1]) < 5 / math.sqrt(COUNT)


def test_unseeded_nodes_are_neither_merged_nor_folded():
    loaded = session(
        text_model(
            """g () => (a, b) {
            a = RandomUniform <shape = [9]> ()
            b = RandomUniform <shape = [9]> ()
        }"""
        )
    )
    assert len({x.tobytes() for _ in range(2) for x in loaded.run(None, {})}) == 4


def test_bernoulli():
    p = np.float32([0, 0.1, 0.5, 1])
    (x,) = run_node("Bernoulli", [np.tile(p, (COUNT, 1))], seed=3.0)
    assert np.all(np.abs(x.mean(0, "d") - p) <= 5 * np.sqrt(p * (1 - p) / COUNT))


def test_multinomial():
    p = np.array([[0, 0.2, 0.8, 0], [0.25] * 4])
    with np.errstate(divide="ignore"):
        (x,) = run_node("Multinomial", [(np.log(p) + 500).astype("f")], sample_size=COUNT, seed=4.0)
    assert x.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=4) for row in x]) / COUNT
    assert np.all(np.abs(shares - p) <= 5 * np.sqrt(p * (1 - p) / COUNT))


def test_dropout_only_drops_in_training():
    x = np.arange(1, COUNT + 1, dtype="f")
    model, feeds = node_model("Dropout", [x, np.float32(0.25), np.True_], outputs=2, seed=5)
    y, mask = run(model, feeds)
    assert abs(mask.mean() - 0.75) < 5 * math.sqrt(0.25 * 0.75 / COUNT)
    np.testing.assert_allclose(y, x * mask / 0.75, 1e-6)
    y, mask = run(model, feeds | {"x2": np.array(False)})
    assert mask.all()
    np.testing.assert_array_equal(y, x)
    with pytest.raises(Exception, match="ratio must be"):
        run(model, feeds | {"x1": np.array(1, "f")})
