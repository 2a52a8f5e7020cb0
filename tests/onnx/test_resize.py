import numpy as np
import pytest

import sardonyx
from support import assert_close, check_node, node_model, run_node, run_onnxruntime, session

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("seed", range(108))
def test_random_attributes(seed):
    rng = np.random.default_rng(seed)
    mode, mapping = ["nearest", "linear", "cubic"][seed % 3], MAPPINGS[seed // 3 % 6]
    symmetric = mapping == "half_pixel_symmetric"
    shape = rng.choice([3, 5, 7, 11], rng.integers(1, 5)) + (symmetric and mode != "nearest")
    x = rng.standard_normal(shape).astype(np.float64 if seed % 5 == 0 else np.float32)
    axes = rng.permutation(len(shape))[: rng.integers(1, 4)]
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping, "axes": axes.tolist()}
    roi = scales = sizes = None
    if mapping == "tf_crop_and_resize":
        roi = np.float32([*rng.uniform(-0.2, 0.4, len(axes)), *rng.uniform(0.6, 1.2, len(axes))])
        attributes["extrapolation_value"] = 7.0
    if mode == "nearest":
        attributes["nearest_mode"] = str(rng.choice(ROUNDINGS))
    else:
        attributes |= {"antialias": int(rng.integers(2)), "exclude_outside": int(rng.integers(2))}
    # The reference goes wrong where a coordinate is nearly whole. With odd sizes in and powers of
    # two out, each is exactly whole or far from it. A symmetric mapping needs even sizes in.
    if mode == "nearest":
        scales = np.float32(rng.choice([1, 2, 4] if symmetric else [0.5, 1, 2, 4], len(axes)))
    elif rng.random() < 0.5 or symmetric:
        scales = np.float32(rng.choice([0.771, 2.313], len(axes)))
    else:
        sizes = rng.choice([2, 4, 8, 16], len(axes))
        fits = ["stretch", "stretch", "not_larger", "not_smaller"]
        attributes["keep_aspect_ratio_policy"] = str(rng.choice(fits))
    options = {"constants": [1, 2, 3] if seed % 2 else [], "threads": 2, "atol": 1e-5}
    check_node("Resize", [x, roi, scales, sizes], **options, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_old_opsets(op, opset, mode):
    x = np.random.default_rng(0).standard_normal((2, 3, 7, 10)).astype(np.float32)
    scales = np.float32([1, 1, 0.6, 0.7] if op == "Resize" else [1, 1, 1.5, 3])
    inputs, attributes = ([x], {"scales": scales.tolist()}) if opset == 7 else ([x, scales], {})
    check_node(op, inputs, run_onnxruntime, opset=opset, mode=mode, **attributes)


def test_empty_inputs_are_absent():
    x, empty = np.float32([[1, 2]]), np.float32([])
    [y] = run_node("Resize", [x, empty, empty, np.int64([1, 4])], opset=11)
    assert y.tolist() == [[1, 1, 2, 2]]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.float16])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_dtypes(mode, dtype):
    x = np.array([[0, 255, 255, 0, 3, 77]], dtype)
    check_node("Resize", [x, None, None, np.int64([2, 13])], mode=mode)


def test_nearest_moves_any_element():
    x = np.array(["a", "b"], object)
    assert run_node("Resize", [x, None, np.float32([2])])[0].tolist() == list("aabb")


def test_the_channels_are_an_axis_like_any_other():
    [y] = run_node("Resize", [np.ones((1,) * 4, "f"), None, None, [1, 2, 2, 1]], mode="linear")
    assert_close(y, np.ones((1, 2, 2, 1), "f"))


def test_scales_may_change_between_runs():
    x = np.float32([1, 2])
    resizer = session(node_model("Resize", [x, None, np.float32([1])])[0])
    for scale in [2, 1, 3, 2]:
        [y] = resizer.run(None, {"x0": x, "x2": np.float32([scale])})
        assert_close(y, x.repeat(scale))


@pytest.mark.parametrize(
    ("scales", "sizes"),
    [([0], None), ([np.nan], None), ([np.inf], None), ([1, 2], None), (None, [-1]), ([2], [4])],
)
def test_bad_targets_are_named(scales, sizes):
    inputs = [np.float32([1, 2]), None, scales and np.float32(scales), sizes]
    with pytest.raises(sardonyx.errors.Fail, match="subject"):
        run_node("Resize", inputs)
