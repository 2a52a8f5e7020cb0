"""Seeded random arrays."""

import numpy as np


def ints(values):
    return np.array(values, np.int64)


def random_shape(rng, rank, least=0):
    """Small sizes, with an empty axis now and then unless `least` forbids it."""
    sizes = [1, 2, 3, 4, 5, 9, 17][: 7 if rank < 4 else 4]
    return [max(least, int(rng.choice(sizes)) * (rng.random() > 0.04)) for _ in range(rank)]


def sample(rng, shape, dtype, most=120):
    """Whole numbers below `most` in any dtype, with `object` for strings."""
    values = np.asarray(rng.integers(0, 2 if dtype is np.bool_ else most, shape))
    return values.astype(str).astype(object) if dtype is object else values.astype(dtype)
