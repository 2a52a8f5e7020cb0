"""The attention operators of ONNX and of com.microsoft."""

import numpy as np
import pytest

from support import assert_close, check_node, node_model, run, run_node, run_onnxruntime

rng = np.random.default_rng(0)
LOWEST = np.finfo(np.float32).min
MICROSOFT = {"domain": "com.microsoft", "oracle": run_onnxruntime, "dynamic": True, "atol": 1e-4}


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize("seed", range(60))
def test_random_attention(seed):
    choose = np.random.default_rng(seed).choice
    batch, kv_heads, group = choose([1, 3]), choose([1, 2]), choose([1, 1, 3])
    queries, keys, past = choose([1, 2, 7, 61]), choose([1, 9, 32, 83]), choose([0, 0, 21])
    size, value_size = choose([3, 16, 40]), choose([5, 32])
    heads = kv_heads * group
    shape = (choose([1, batch]), choose([1, heads]), queries, keys + past)
    hole = rng.random(shape) < 0.3
    hole[..., : choose([0, 20])] = hole[..., choose([40, 200]) :] = True
    mask = [None, ~hole, normal(*shape), np.where(hole, -np.inf, normal(*shape))][choose(4)]
    inputs = [
        normal(batch, heads, queries, size),
        normal(batch, kv_heads, keys, size),
        normal(batch, kv_heads, keys, value_size),
        mask,
    ]
    if past:
        inputs += [normal(batch, kv_heads, past, size), normal(batch, kv_heads, past, value_size)]
    elif choose(2):
        inputs += [None, None, rng.integers(0, keys + 1, batch)]
    options = {
        "is_causal": int(choose(2)),
        "softcap": float(choose([0, 0, 2])),
        "left_window_size": int(choose([-1, -1, 0, 18])),
        "right_window_size": int(choose([-1, -1, 3])),
    }
    if choose(2):
        inputs[:3] = [x.transpose(0, 2, 1, 3).reshape(batch, x.shape[2], -1) for x in inputs[:3]]
        options |= {"q_num_heads": int(heads), "kv_num_heads": int(kv_heads)}
    if choose(6) == 0:
        inputs = [
            x.astype(np.float64) if x is not None and x.dtype == np.float32 else x for x in inputs
        ]
    model, feeds = node_model(
        "Attention", inputs, opset=25, dynamic=True, outputs=3 if past else 1, **options
    )
    outputs = check_node(
        "Attention", inputs, opset=25, outputs=3 if past else 1, threads=2, **options
    )
    assert_close(run(model, feeds), outputs)


@pytest.mark.parametrize("level", [-np.inf, LOWEST, -10000])
@pytest.mark.parametrize(("operand", "value"), [(1, 0), (1, np.nan), (1, 3e4), (2, np.inf)])
def test_what_lies_under_a_mask_counts_as_the_definition_says(level, operand, value):
    inputs = [np.abs(normal(1, 1, 30, 4)), normal(1, 1, 70, 4), normal(1, 1, 70, 4)]
    inputs[operand][0, 0, 65] = value
    mask = np.zeros((30, 70), np.float32)
    mask[:, 20:] = level
    mask[29] = level if level != -10000 else 0
    check_node("Attention", [*inputs, mask])


def test_attention_without_keys_gives_zeros():
    inputs = [normal(1, 2, 9, 4), normal(1, 2, 0, 4), normal(1, 2, 0, 3)]
    check_node("Attention", inputs, expected=[np.zeros((1, 2, 9, 3), np.float32)])


def test_threads_do_not_change_a_bit():
    model, feeds = node_model("Attention", [normal(1, 3, 200, 16) for _ in range(3)], is_causal=1)
    assert_close(run(model, feeds, threads=2), run(model, feeds), 0, 0)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], "cannot share"),
        ([(1, 2, 2, 4), (1, 2, 2, 5), (1, 2, 2, 4)], "do not fit"),
        ([(1, 2, 2, 4), (1, 2, 3, 4), (1, 2, 2, 4)], "3 keys"),
    ],
)
def test_operands_that_disagree_are_named(shapes, message):
    with pytest.raises(Exception, match=f"subject.*{message}"):
        run_node("Attention", [normal(*shape) for shape in shapes], dynamic=True)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize("mask", ["none", "ends", "ends and starts", "keys", "queries and keys"])
def test_microsoft_attention(mask, past, unidirectional):
    keys = np.ones((2, 5 + past), np.int32)
    keys[1, -2:] = 0
    masks = {
        "none": None,
        "ends": np.array([4, 2], np.int32),
        "ends and starts": np.array([4, 5, 0, 0 if unidirectional else 2], np.int32),
        "keys": keys,
        "queries and keys": np.repeat(keys[:, None], 5, 1),
    }
    inputs = [normal(2, 5, 6), normal(6, 24), normal(24), masks[mask]]
    inputs += [normal(2, 2, 2, past, 4)] if past else [None, normal(1, 2, 5, 5)]
    options = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 2 if past else 1}
    check_node("Attention", inputs, constants=[1, 2], **options, **MICROSOFT)


def test_microsoft_attention_with_wider_values():
    inputs = [normal(2, 5, 6), normal(6, 28), normal(28)]
    check_node(
        "Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 12], scale=0.3, **MICROSOFT
    )


def test_multi_head_attention():
    options = {"num_heads": 2, **MICROSOFT}
    q, k, v = normal(2, 3, 8), normal(2, 3, 8), normal(2, 3, 12)
    padding = np.array([[1, 1, 0], [1, 1, 1]], np.int32)
    check_node("MultiHeadAttention", [q, k, v, normal(28), padding, normal(2, 1, 3, 3)], **options)
    check_node("MultiHeadAttention", [q, normal(2, 2, 7, 4), normal(2, 2, 7, 4)], **options)
    cached = [q, k, k, None, None, None, normal(2, 2, 4, 4), normal(2, 2, 4, 4)]
    check_node("MultiHeadAttention", cached, outputs=3, unidirectional=1, **options)
    expected = check_node("MultiHeadAttention", [q, k, k], **options)
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in (q, k, k)], 3)
    check_node("MultiHeadAttention", [packed], expected=expected, **options)
    check_node("MultiHeadAttention", [q, packed[:, :, :, 1:].copy()], expected=expected, **options)


def test_embed_layer_normalization():
    ids, segments, positions = (rng.integers(0, n, (2, 5), np.int32) for n in (9, 2, 7))
    mask = np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32)
    inputs = [ids, segments, normal(9, 8), normal(7, 8), normal(2, 8), normal(8), normal(8)]
    check_node("EmbedLayerNormalization", inputs, outputs=2, constants=range(2, 7), **MICROSOFT)
    check_node(
        "EmbedLayerNormalization",
        [*inputs, mask, positions],
        outputs=3,
        constants=range(2, 7),
        **MICROSOFT,
    )


def test_skip_layer_normalization():
    x, skip = normal(2, 3, 8), normal(2, 3, 8)
    options = {"outputs": ["y", "", "", "sum"], "epsilon": 1e-5, **MICROSOFT}
    check_node("SkipLayerNormalization", [x, skip, normal(8), normal(8), normal(8)], **options)
    check_node("SkipLayerNormalization", [x, skip[0], normal(8)], **options)
    check_node("SkipSimplifiedLayerNormalization", [x, skip, normal(8), normal(8)], **options)


@pytest.mark.parametrize(
    ("op", "count"),
    [("Gelu", 1), ("QuickGelu", 1), ("FastGelu", 1), ("FastGelu", 2), ("BiasGelu", 2)],
)
def test_gelus(op, count):
    check_node(op, [normal(3, 20), normal(20)][:count], **MICROSOFT)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [0, 4])
def test_rotary_embedding_of_unknown_sizes(interleaved, width):
    half = width // 2 or 5
    inputs = [normal(2, 3, 20), normal(9, half), normal(9, half), rng.integers(0, 9, (2, 3))]
    check_node(
        "RotaryEmbedding",
        inputs,
        num_heads=2,
        interleaved=interleaved,
        rotary_embedding_dim=width,
        dynamic=True,
    )
