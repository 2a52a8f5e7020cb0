"""com.microsoft's GroupQueryAttention and RotaryEmbedding, against ONNX Runtime."""

import numpy as np
import pytest

from sardonyx import errors
from support import assert_close, check_node, node_model, run, run_node, run_onnxruntime

MICROSOFT = "com.microsoft"
HEADS, SHARED, SIZE = 4, 2, 32

# The batch's counts after the step, the step's length, and the past's.
STEPS = {
    "prompt": ([9, 9], 9, 0),
    "padded prompt": ([9, 5], 9, 0),
    "token": ([8, 8], 1, 7),
    "uneven token": ([8, 3], 1, 7),
    "chunk": ([12], 5, 7),
    "token in a fixed buffer": ([6, 4], 1, 16),
}
OPTIONS = {
    "plain": {},
    "packed": {},
    "scaled and capped": {"scale": 0.3, "softcap": 1.5},
    "window": {"local_window_size": 3},
    "rotary": {"do_rotary": 1},
    "packed, partly rotary and interleaved": {"do_rotary": 1, "rotary_interleaved": 1},
    "rotary at given positions": {"do_rotary": 1},
    "bias": {},
    "sinks": {},
    "smooth": {"smooth_softmax": 1},
}


def attention_case(step, option):
    rng = np.random.default_rng(len(step))
    counts, length, past = STEPS[step]
    batch, total = len(counts), max(counts)

    def normal(*shape):
        return rng.normal(size=shape).astype("f")

    inputs = [normal(batch, length, heads * SIZE) for heads in (HEADS, SHARED, SHARED)]
    if "packed" in option:
        inputs = [np.concatenate(inputs, -1), None, None]
    inputs += [normal(batch, SHARED, past, SIZE), normal(batch, SHARED, past, SIZE)]
    inputs += [np.array(counts, np.int32) - 1, np.array(total, np.int32)]
    angles = normal(20, SIZE // (4 if "partly" in option else 2))
    inputs += [np.cos(angles), np.sin(angles)] if "rotary" in option else [None, None]
    inputs.append(np.tile(np.arange(length) + 2, (batch, 1)) if "given" in option else None)
    inputs.append(normal(batch, 1, length, total) if option == "bias" else None)
    inputs.append(normal(HEADS) if option == "sinks" else None)
    options = {"domain": MICROSOFT, "outputs": 3, "dynamic": True}
    return inputs, options | {"num_heads": HEADS, "kv_num_heads": SHARED} | OPTIONS[option]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("option", OPTIONS)
def test_group_query_attention(step, option):
    inputs, options = attention_case(step, option)
    model, feeds = node_model("GroupQueryAttention", inputs, **options)
    expected = run_onnxruntime(model, feeds)
    for optimize in (False, True):
        actual = run(model, feeds, optimize)
        assert [x.shape for x in actual] == [x.shape for x in expected]
        # What lies past a sequence's count is unspecified.
        for i, count in enumerate(STEPS[step][0]):
            for ours, theirs in zip(actual, expected, strict=True):
                assert_close(ours[i, ..., :count, :], theirs[i, ..., :count, :])


@pytest.mark.parametrize("stage", [1, 2])
def test_scores_as_an_output(stage):
    inputs, options = attention_case("token", "plain")
    options |= {"outputs": 4, "qk_output": stage}
    check_node("GroupQueryAttention", inputs, run_onnxruntime, **options)


def test_norms_of_queries_and_keys():
    inputs, options = attention_case("chunk", "rotary")
    scales = np.random.default_rng(0).random((2, SIZE), "f")
    normed = list(inputs)
    for i, scale in enumerate(scales):
        x = inputs[i].reshape(-1, SIZE)
        normed[i] = (x / np.sqrt((x * x).mean(1)[:, None] + 1e-6) * scale).reshape(inputs[i].shape)
    expected = run_node("GroupQueryAttention", normed, **options)
    check_node("GroupQueryAttention", [*inputs, None, None, *scales], expected=expected, **options)


@pytest.mark.parametrize("option", ["plain", "rotary"])
def test_a_count_past_the_cache(option):
    inputs, options = attention_case("token", option)
    inputs[5][1] = 99
    with pytest.raises(errors.Fail, match=r"subject.*99"):
        run_node("GroupQueryAttention", inputs, **options)


@pytest.mark.parametrize("shape", [(2, 5, 48), (2, 3, 5, 16)])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [0, 8])
@pytest.mark.parametrize("offset", [False, True])
def test_rotary_embedding(shape, interleaved, width, offset):
    rng = np.random.default_rng(width)
    angles = rng.normal(size=(12, (width or 16) // 2)).astype("f")
    positions = np.array([4]) if offset else rng.integers(12, size=(2, 5))
    check_node(
        "RotaryEmbedding",
        [rng.normal(size=shape).astype("f"), positions, np.cos(angles), np.sin(angles)],
        run_onnxruntime,
        domain=MICROSOFT,
        interleaved=interleaved,
        rotary_embedding_dim=width,
        num_heads=3 if width else 0,
    )
