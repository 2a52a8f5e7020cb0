"""Pools on channels-first planes, against the same ones between transposes."""

import numpy as np
import pytest

from support import assert_close, node_model, optimized_ops, run, text_model


@pytest.mark.parametrize("seed", range(60))
def test_random_windows(seed):
    rng = np.random.default_rng(seed)
    rank = 1 if seed % 5 == 0 else 2
    taps, dilations = rng.integers(1, 6, rank), rng.choice([1, 1, 3], rank)
    sizes = (taps - 1) * dilations + rng.choice([1, 3, 9, 40, 131], rank)
    x = rng.standard_normal((2, 3, *sizes)).astype(np.float32)
    x.flat[rng.integers(x.size, size=3)] = [np.nan, np.inf, -np.inf]
    model, feeds = node_model(
        "AveragePool" if seed % 3 else "MaxPool",
        [x],
        dynamic=True,
        kernel_shape=taps.tolist(),
        dilations=dilations.tolist(),
        strides=rng.integers(1, 3, rank).tolist(),
        pads=rng.integers(0, np.tile(taps, 2)).tolist(),
        ceil_mode=int(rng.integers(2)),
        **({"count_include_pad": seed % 2} if seed % 3 else {}),
    )
    assert optimized_ops(model) == ["PlanarPool"]
    assert_close(run(model, feeds, threads=2), run(model, feeds, optimize=False), 0, 0)


@pytest.mark.parametrize(
    ("width", "stride", "body"),
    [
        (6, 1, "y = POOL(x)"),
        (40, 3, "y = POOL(x)"),
        (40, 1, "t = Transpose<perm=[0,1,3,2]>(x)\n y = POOL(t)"),
        (40, 1, "t = POOL(x)\n y = Transpose<perm=[0,1,3,2]>(t)"),
    ],
)
def test_other_pools_stay_channels_last(width, stride, body):
    body = body.replace("POOL", f"MaxPool<kernel_shape=[2,2], strides=[1,{stride}]>")
    model = text_model(f"g (float[1,4,{width},{width}] x) => (y) {{ {body} }}")
    assert "Pool" in optimized_ops(model)
