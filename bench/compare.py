"""How far one runtime's outputs lie from another's."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def distance(actual: Any, expected: Any) -> float:
    """The largest relative L2 error of any tensor in two outputs, or lists of outputs.

    For integers and strings it is the share of elements that differ. A different structure, shape
    or dtype, or a NaN or infinity in a different place, is infinitely far.
    """
    if isinstance(expected, np.ndarray):
        return _tensor_distance(actual, expected)
    if type(actual) is not type(expected) or len(actual) != len(expected):
        return math.inf
    if isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            return math.inf
        return _tensor_distance(
            *(np.array([m[key] for key in expected]) for m in (actual, expected))
        )
    return max(map(distance, actual, expected), default=0.0)


def _tensor_distance(actual: Any, expected: np.ndarray) -> float:
    if not isinstance(actual, np.ndarray):
        return math.inf
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if expected.dtype.kind != "f":
        return np.count_nonzero(actual != expected) / max(expected.size, 1)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    wanted = expected[finite].astype(np.float64)
    error = float(np.linalg.norm(actual[finite] - wanted))
    if not math.isfinite(error):
        return math.inf
    return error / (float(np.linalg.norm(wanted)) or 1.0)
