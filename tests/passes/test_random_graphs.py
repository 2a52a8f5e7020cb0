"""Rewrites and cached plans change no result. SARDONYX_RANDOM_GRAPHS says how many to try."""

import os

import numpy as np
import pytest

from support import assert_close, session
from support.random_graphs import RandomGraph

SEEDS = range(int(os.environ.get("SARDONYX_RANDOM_GRAPHS", "200")))
# They grow, shrink and come back.
SIZES = [(2, 5), (1, 1), (3, 17), (2, 5), (8, 8), (1, 1)]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed):
    graph = RandomGraph(seed)
    plain = session(graph.model, optimize=False)
    reused = session(graph.model, threads=2)
    for n, m in SIZES:
        feeds = graph.feeds(n=n, m=m)
        outputs = reused.run(None, feeds)
        for output, expected in zip(outputs, plain.run(None, feeds), strict=True):
            scale = np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else 0
            assert_close(output, expected, 0, 1e-4 * scale, f"optimized, at {n=} {m=}")
        assert_close(outputs, session(graph.model).run(None, feeds), 0, 0, f"cached, at {n=} {m=}")
