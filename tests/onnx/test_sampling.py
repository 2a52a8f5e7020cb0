"""The image operators that read or write at computed places."""

import numpy as np
import pytest

from sardonyx import errors
from support import check_node, run_node, run_onnxruntime, run_reference

PADDINGS = ["zeros", "border", "reflection"]


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, padding, align):
    rng = np.random.default_rng(align)
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align, "dynamic": True}
    for channels in (1, 3, 7, 41):
        inputs = [normal(rng, 2, channels, 5, 6), 1.5 * normal(rng, 2, 9, 17, 2)]
        check_node("GridSample", inputs, run_onnxruntime, atol=1e-4, **attributes)
    if mode != "cubic":
        inputs = [normal(rng, 1, 2, 3, 4, 2), normal(rng, 1, 2, 3, 2, 3)]
        check_node("GridSample", inputs, **attributes)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_at_wild_points(padding, mode):
    grid = np.array([0, np.nan, 1e30, -1e30, np.inf, -np.inf])[None, :, None]
    (y,) = run_node("GridSample", [np.ones((1, 1, 5)), grid], mode=mode, padding_mode=padding)
    far = 0 if padding == "zeros" else 1
    np.testing.assert_allclose(y.ravel()[:4], [1, np.nan, far, far])


def test_grid_sample_keeps_infinities_out_of_the_padding():
    inputs = [np.full((1, 1, 2, 2), np.inf, "f"), np.full((1, 1, 1, 2), 5, "f")]
    assert run_node("GridSample", inputs)[0].item() == 0


@pytest.mark.parametrize(
    ("x", "zero"), [(np.array([2**62 + 1, -3]), 0), (np.array(["a", "b"], object), "")]
)
def test_grid_sample_picks_any_type_exactly(x, zero):
    grid = np.array([[[0.5], [-0.5], [3]]], "f")
    expected = np.array([[[x[1], x[0], zero]]], x.dtype)
    check_node("GridSample", [x[None, None], grid], expected=[expected], mode="nearest")


@pytest.mark.parametrize("size", [[2, 3, 4, 5], [1, 1, 2, 3, 4], [3, 1, 2, 2]])
@pytest.mark.parametrize("align", [0, 1])
def test_affine_grid(size, align):
    theta = normal(np.random.default_rng(0), size[0], len(size) - 2, len(size) - 1)
    for constants in ((), (1,)):
        inputs = [theta, np.array(size)]
        check_node("AffineGrid", inputs, run_onnxruntime, align_corners=align, constants=constants)


def random_boxes(rng, count):
    corner = rng.uniform(-4, 16, (count, 2))
    return np.hstack([corner, corner + rng.uniform(0, 18, (count, 2))]).astype("f")


@pytest.mark.parametrize("seed", range(16))
def test_roi_align(seed):
    rng = np.random.default_rng(seed)
    x = normal(rng, 2, rng.choice([1, 5, 35]), 9, 12) - seed % 3
    check_node(
        "RoiAlign",
        [x, random_boxes(rng, 20), rng.integers(2, size=20)],
        run_onnxruntime,
        atol=1e-4,
        opset=16,
        mode=["avg", "max"][seed % 2],
        coordinate_transformation_mode=["half_pixel", "output_half_pixel"][seed // 2 % 2],
        output_height=int(rng.integers(1, 4)),
        output_width=int(rng.integers(1, 5)),
        sampling_ratio=seed // 4,
        spatial_scale=rng.uniform(0.4, 1),
    )


def test_roi_align_on_wild_boxes():
    def pool(box, image=0):
        return run_node("RoiAlign", [np.ones((1, 1, 4, 4)), np.array([box]), np.array([image])])

    assert pool([-1e8, -1e8, 1e8, 1e8])[0].item() == pytest.approx(25 / 4e16)
    with pytest.raises(errors.Fail, match="a box reaches"):
        pool([0, 0, np.nan, 1])
    with pytest.raises(errors.Fail, match="in image 1"):
        pool([0.0, 0, 1, 1], 1)


@pytest.mark.parametrize("seed", range(4))
def test_max_roi_pool(seed):
    rng = np.random.default_rng(seed)
    rois = np.hstack([rng.integers(2, size=(20, 1)), random_boxes(rng, 20)]).astype("f")
    attributes = {"pooled_shape": [seed + 1, 3], "spatial_scale": 0.6, "opset": 16}
    check_node("MaxRoiPool", [normal(rng, 2, 9, 8, 11), rois], run_onnxruntime, **attributes)


@pytest.mark.parametrize("seed", range(12))
def test_non_max_suppression(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform(0, 10, (2, 150, 4)).astype("f")
    scores = np.round(normal(rng, 2, 3, 150), 1)
    limits = [np.array([[3, 40, 2**62][seed % 3]]), rng.random(1, "f"), normal(rng, 1)]
    inputs = [boxes, scores, *limits[: seed % 4]]
    check_node("NonMaxSuppression", inputs, run_onnxruntime, threads=2, center_point_box=seed // 6)


@pytest.mark.parametrize("seed", range(8))
def test_deform_conv(seed):
    rng = np.random.default_rng(seed)
    group, offset_group = [(1, 1), (2, 3), (3, 2), (1, 6)][seed % 4]
    kernel, strides, dilations = rng.integers(1, 3, (3, 2)) + np.array([[seed % 2], [0], [0]])
    pads = rng.integers(2, size=4)
    out = (np.array([7, 6]) + pads[:2] + pads[2:] - (kernel - 1) * dilations - 1) // strides + 1
    taps = offset_group * kernel.prod()
    inputs = [normal(rng, 2, 6, 7, 6), normal(rng, 6, 6 // group, *kernel)]
    inputs.append(2 * normal(rng, 2, 2 * taps, *out))
    if seed >= 4:
        inputs += [normal(rng, 6), normal(rng, 2, taps, *out)]
    window = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}
    window |= {"group": group, "offset_group": offset_group, "dynamic": seed % 3 == 0, "opset": 22}
    check_node("DeformConv", inputs, run_onnxruntime, atol=1e-4, constants=[1], **window)


def test_deform_conv_without_offsets_is_conv_in_3d():
    rng = np.random.default_rng(0)
    x, w = normal(rng, 1, 2, 4, 5, 3), normal(rng, 3, 2, 2, 3, 1)
    expected = run_node("Conv", [x, w])
    check_node("DeformConv", [x, w, np.zeros((1, 18, 3, 3, 3), "f")], expected=expected)


@pytest.mark.parametrize("shape", [None, np.array([2, 3, 7, 9])])
def test_max_unpool(shape):
    rng = np.random.default_rng(0)
    inputs = [normal(rng, 2, 3, 3, 4), rng.integers(200, size=(2, 3, 3, 4)), shape]
    window = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [0, 1, 0, 0]}
    check_node("MaxUnpool", inputs, dynamic=True, **window)
    inputs[1][0] = 10**6
    with pytest.raises(errors.Fail, match="subject"):
        run_node("MaxUnpool", inputs, **window)


@pytest.mark.parametrize("seed", range(9))
def test_col2im(seed):
    rng = np.random.default_rng(seed)
    rank = seed % 3 + 1
    block, strides, dilations = rng.integers(1, 4, (3, rank))
    pads = rng.integers(4, size=2 * rank)
    image = rng.integers(7, 10, rank)
    blocks = (image + pads[:rank] + pads[rank:] - (block - 1) * dilations - 1) // strides + 1
    x = np.round(9 * normal(rng, 2, 2 * block.prod(), blocks.prod()))
    window = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}
    oracle = run_onnxruntime if rank == 2 else run_reference
    (y,) = check_node("Col2Im", [x, image, block], oracle, constants=[2], **window)
    check_node("Col2Im", [x.astype("h"), image, block], expected=[y.astype("h")], **window)
    with pytest.raises(errors.Fail, match="blocks that fit"):
        run_node("Col2Im", [x, image + 9, block], **window)
