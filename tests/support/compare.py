"""Comparing results."""

import ml_dtypes
import numpy as np

# As rtol and atol alike. Narrower floats, integers, bools and strings must be equal.
TOLERANCES = {
    np.dtype(np.float64): 1e-10,
    np.dtype(np.float32): 1e-5,
    np.dtype(np.float16): 2e-3,
    np.dtype(ml_dtypes.bfloat16): 1.6e-2,
}


def assert_close(actual, expected, rtol=None, atol=None, where="result"):
    """Compares arrays, or lists or dicts of them, or None. Dtypes and shapes must be equal."""
    if expected is None:
        assert actual is None, f"{where}: expected None, got {actual!r}"
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), f"{where}: {actual} is not {expected}"
        for key, value in expected.items():
            close = np.isclose(actual[key], value, rtol or 1e-5, atol or 1e-5, equal_nan=True)
            assert close, f"{where}[{key!r}]: {actual[key]} is not {value}"
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, list), f"{where}: expected a list, got {actual!r}"
        assert len(actual) == len(expected), f"{where}: {len(actual)} items, not {len(expected)}"
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(*pair, rtol, atol, f"{where}[{i}]")
    else:
        _assert_arrays_close(actual, np.asarray(expected), rtol, atol, where)


def _assert_arrays_close(actual, expected, rtol, atol, where):
    assert isinstance(actual, np.ndarray), f"{where}: expected an array, got {actual!r}"
    assert actual.shape == expected.shape, f"{where}: shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "OUS":
        texts = [item.decode() if isinstance(item, bytes) else item for item in expected.flat]
        assert list(actual.flat) == texts, f"{where}: {actual} is not {expected}"
        return
    assert actual.dtype == expected.dtype, f"{where}: dtype {actual.dtype}, not {expected.dtype}"
    if expected.dtype.kind in "iubc":
        np.testing.assert_array_equal(actual, expected, err_msg=where)
        return
    default = TOLERANCES.get(expected.dtype, 0)
    np.testing.assert_allclose(
        actual.astype(np.float64),
        expected.astype(np.float64),
        rtol=default if rtol is None else rtol,
        atol=default if atol is None else atol,
        err_msg=where,
    )
