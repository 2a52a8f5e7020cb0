import numpy as np
import pytest

import sardonyx
from support import assert_close, check, check_node, run_node, run_onnxruntime, text_model


def random_case(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.choice([1, 2, 2, 3]))
    taps = rng.integers(1, 5, rank)
    dilations = rng.choice([1, 1, 2], rank)
    sizes = (taps - 1) * dilations + 1 + rng.integers(0, [900, 20, 5][rank - 1], rank)
    x = rng.standard_normal((rng.integers(1, 3), rng.choice([1, 3, 8, 37]), *sizes))
    strides = rng.integers(1, 4, rank)
    attributes = {"kernel_shape": taps.tolist(), "strides": strides.tolist()}
    if seed % 5 == 0 and (taps >= strides).all():
        attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        attributes["pads"] = rng.integers(0, np.tile(taps, 2)).tolist()
        attributes |= {"dilations": dilations.tolist(), "ceil_mode": int(rng.integers(2))}
    return x.astype(np.float32), attributes | {"dynamic": seed % 2 == 0, "threads": 2}


@pytest.mark.parametrize("seed", range(40))
def test_max_pool(seed):
    x, options = random_case(seed)
    x = (x * 40).astype([np.float32, np.float64, np.int8, np.uint8][seed % 4])
    check_node("MaxPool", [x], run_onnxruntime, **options)
    x = np.clip(x, -100 if x.dtype != np.uint8 else 1, None)
    check_node("MaxPool", [x], run_onnxruntime, outputs=2, storage_order=seed // 4 % 2, **options)


@pytest.mark.parametrize("seed", range(40))
def test_average_pool(seed):
    x, options = random_case(seed)
    # ONNX Runtime and the standard's cases disagree on what such windows count.
    overhangs = options.get("ceil_mode") and max(options["dilations"]) > 1
    options["count_include_pad"] = 0 if overhangs else seed // 2 % 2
    [y] = check_node("AveragePool", [x], run_onnxruntime, **options)
    doubles = [x.astype(np.float64)]
    check_node("AveragePool", doubles, expected=[y.astype(np.float64)], atol=1e-6, **options)


@pytest.mark.parametrize("seed", range(12))
def test_lp_pool(seed):
    x, options = random_case(seed)
    check_node("LpPool", [x], run_onnxruntime, p=seed % 3 + 1, **options)


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
@pytest.mark.parametrize("seed", range(4))
def test_global_pools(op, seed):
    check_node(op, [random_case(seed)[0]], run_onnxruntime, opset=17)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("channels", [1, 16])
def test_max_pool_keeps_nan_and_infinity(channels, outputs):
    x = np.tile(np.float32([np.nan, 1, 1, np.nan, -np.inf, -np.inf]), (1, channels, 1))
    y = run_node("MaxPool", [x], outputs=outputs, kernel_shape=[2], strides=[2])[0]
    assert_close(y, np.tile(np.float32([np.nan, np.nan, -np.inf]), (1, channels, 1)))


@pytest.mark.parametrize("opset", [11, 18, 19, 22])
def test_ceil_mode(opset):
    options = {"opset": opset, "ceil_mode": 1, "strides": [3]}
    ones = np.ones((1, 1, 9), np.float32)
    [y] = run_node(
        "AveragePool", [ones], count_include_pad=1, kernel_shape=[7], pads=[3, 3], **options
    )
    assert_close(y, np.float32([[[4 / 7, 1, 6 / 7, 3 / 6]]]))
    # A window that would start in the padding is left out.
    [y] = run_node("MaxPool", [ones[..., :5].cumsum(2)], kernel_shape=[3], pads=[1, 1], **options)
    assert y.tolist() == [[[2, 5]]]


def test_zero_padding_counts_for_max_pool():
    model = text_model(
        """g (float[1,1,2,2] x) => (y) {
            padded = Pad(x, p)
            y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(padded)
        }""",
        p=[0, 0, 1, 1, 0, 0, 1, 1],
    )
    check(model, {"x": -np.ones((1, 1, 2, 2), "f")}, expected=[np.zeros((1, 1, 2, 2), "f")])


def test_a_huge_window_costs_only_its_input():
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    [y] = run_node("MaxPool", [x], kernel_shape=[2**30 + 1] * 2, pads=[2**29] * 4)
    assert_close(y, np.full_like(x, 5))


@pytest.mark.parametrize("taps", [[2], [0, 2], [9, 9], [2**62, 1]])
def test_bad_windows_are_named(taps):
    with pytest.raises(sardonyx.errors.Fail, match=r"subject.*window"):
        run_node("MaxPool", [np.ones((1, 1, 4, 4), "f")], kernel_shape=taps)
