"""Streams, against plain runs that pass the state along by hand."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sardonyx
from sardonyx import errors
from support import assert_close, optimized_ops, session, text_model

FEEDBACK = {"keys": "past_keys", "values": "past_values"}
SIGNATURE = """g (float[B,S,32] x, int64[B] pick,
    float[B,2,P,16] past_keys, float[B,2,P,16] past_values)
    => (y, float[B,2,T,16] keys, float[B,2,T,16] values)"""
FRESH = """
    heads = Constant <value = int64[4] {0, 0, 2, 16}> ()
    split = Reshape(x, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (split)
    k = Sin(q)
    v = Cos(q)"""
JOIN = "keys = Concat <axis = 2> (past_keys, k) values = Concat <axis = 2> (past_values, v)"
DECODERS = {
    "spelled out": f"""{FRESH} {JOIN}
        turned = Transpose <perm = [0, 1, 3, 2]> (keys)
        scores = MatMul(q, turned)
        total = Shape <start = 2, end = 3> (keys)
        ones = ConstantOfShape <value = float[1] {{1}}> (total)
        zero = Constant <value_int = 0> ()
        ramp = CumSum(ones, zero)
        bias = Sin(ramp)
        biased = Add(scores, bias)
        weights = Softmax(biased)
        attended = MatMul(weights, values)""",
    "Attention": f"""{FRESH}
        attended, keys, values = Attention <is_causal = 1> (q, k, v, "", past_keys, past_values)""",
    "GroupQueryAttention": """
        before = Shape <start = 2, end = 3> (past_keys)
        length = Shape <start = 1, end = 2> (x)
        batch = Shape <end = 1> (x)
        sum = Add(before, length)
        total = Cast <to = 6> (sum)
        one = Constant <value = int32 {1}> ()
        last = Sub(total, one)
        lasts = Expand(last, batch)
        k = Sin(x)
        attended, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2>
            (x, k, x, past_keys, past_values, lasts, total)""",
}


def decoder(body):
    """Its last steps fail if `pick` is out of range."""
    ending = "first = Gather(table, pick) factor = ReduceMax(first) y = Mul(attended, factor)"
    return text_model(f"{SIGNATURE} {{ {body} {ending} }}", table=np.ones(3, "f"))


def feed(length, seed=0, batch=2):
    x = np.random.default_rng(seed).normal(size=(batch, length, 32)).astype("f")
    return {"x": x, "pick": np.zeros(batch, np.int64)}


class ByHand:
    """The same series on an unoptimized session."""

    def __init__(self, model):
        self.session = session(model, optimize=False)
        self.state = dict.fromkeys(FEEDBACK.values(), np.zeros((2, 2, 0, 16), "f"))

    def run(self, feeds):
        y, *state = self.session.run(None, self.state | feeds)
        self.state = dict(zip(FEEDBACK.values(), state, strict=True))
        return [y]


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("optimize", [False, True])
def test_a_cache_grows_by_tokens_and_by_chunks(kind, optimize):
    model = decoder(DECODERS[kind])
    stream, by_hand = session(model, optimize, threads=2).stream(FEEDBACK), ByHand(model)
    for seed, length in enumerate([5, 1, 1, 9, 0, 1, 90, *[1] * 3, 114, 1, 1]):
        assert_close(stream.run(None, feed(length, seed)), by_hand.run(feed(length, seed)))
    for name, expected in by_hand.state.items():
        assert_close(stream.state(name), expected)


@pytest.mark.parametrize("kind", DECODERS)
def test_only_a_stream_writes_in_place(kind, tmp_path):
    options = sardonyx.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    loaded = sardonyx.InferenceSession(decoder(DECODERS[kind]).SerializeToString(), options)
    stream = loaded.stream(FEEDBACK)
    for length in (3, 1, 1):
        stream.run(None, feed(length))
    past = {name: stream.state(name) for name in FEEDBACK.values()}
    _, keys, _ = loaded.run(None, past | feed(1))
    assert keys.shape == (2, 2, 6, 16)
    events = map(json.dumps, json.loads(Path(loaded.end_profiling()).read_text()))
    in_place = ["in place" in event for event in events if "GrowCache" in event]
    assert in_place == [False] * 2 + [True] * 4 + [False] * 2


@pytest.mark.parametrize("reader", ["keys", "past_keys"])
def test_a_cache_that_something_else_reads_is_copied(reader):
    body = DECODERS["Attention"].replace("attended,", "partial,")
    model = decoder(f"{body} extra = ReduceSum({reader}) attended = Add(partial, extra)")
    assert optimized_ops(model).count("GrowCache") == 1
    stream, by_hand = session(model).stream(FEEDBACK), ByHand(model)
    for length in (3, 1, 1):
        assert_close(stream.run(None, feed(length)), by_hand.run(feed(length)), 1e-4, 1e-4)


@pytest.mark.parametrize("kind", DECODERS)
def test_a_failed_run_leaves_the_state(kind):
    model = decoder(DECODERS[kind])
    stream, by_hand = session(model).stream(FEEDBACK), ByHand(model)
    cancelled = sardonyx.RunOptions()
    cancelled.terminate = True
    assert_close(stream.run(None, feed(4)), by_hand.run(feed(4)))
    for length in (1, 2):
        for bad in (
            feed(1, batch=3),
            feed(1) | {"x": np.zeros((2, 1, 31), "f")},
            feed(3, seed=9) | {"pick": np.array([0, 7])},
        ):
            with pytest.raises(errors.InvalidArgument):
                stream.run(None, bad)
        with pytest.raises(errors.Cancelled):
            stream.run(None, feed(1), cancelled)
        assert_close(stream.run(None, feed(length)), by_hand.run(feed(length)))


def test_initial_state_reset_and_replacement():
    model = decoder(DECODERS["Attention"])
    by_hand = ByHand(model)
    by_hand.run(feed(6))
    initial = {name: value.copy() for name, value in by_hand.state.items()}
    stream = session(model).stream(FEEDBACK, initial)
    given = {name: value.copy() for name, value in initial.items()}
    initial["past_keys"][:] = 0
    expected = [by_hand.run(feed(1, seed)) for seed in range(3)]
    for replacement in ({}, {}, given):
        assert_close(stream.run(None, feed(1, 0) | replacement), expected[0])
        for seed in (1, 2):
            assert_close(stream.run(None, feed(1, seed)), expected[seed])
        if not replacement:
            stream.reset()
            assert_close(stream.state("past_keys"), given["past_keys"])


def test_keys_and_values_of_different_lengths_are_refused():
    initial = {"past_keys": np.ones((2, 2, 3, 16), "f"), "past_values": np.ones((2, 2, 2, 16), "f")}
    stream = session(decoder(DECODERS["Attention"])).stream(FEEDBACK, initial)
    with pytest.raises(errors.InvalidArgument, match="lengths of the keys and the values"):
        stream.run(None, feed(1))


COUNTER = """g (float[N] x, float[N] sum, float[?,1] last)
    => (y, float[N] new_sum, float[?,1] new_last) {
    new_sum = Add(sum, x)
    y = Add(new_sum, last)
    new_last = Identity(last)
}"""


def test_recurrent_state_starts_as_zeros_and_shares_nothing():
    loaded = session(text_model(COUNTER))
    first, second = (loaded.stream({"new_sum": "sum", "new_last": "last"}) for _ in range(2))
    assert first.state("sum") is None
    x = np.array([1, 2], "f")
    last = np.full((1, 1), 10, "f")
    assert first.run(None, {"x": x, "last": last})[0].tolist() == [[11, 12]]
    last[:] = first.state("sum")[:] = -1
    assert first.run(["y"], {"x": x})[0].tolist() == [[12, 14]]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: second.run(None, {"x": x}), range(200)))
    assert second.state("sum").tolist() == [200, 400]


def test_mistakes_are_named():
    loaded = session(text_model(COUNTER))
    for feedback, initial, message in [
        ({"nothing": "sum"}, {}, "invalid output name 'nothing'"),
        ({"y": "sum", "new_sum": "sum"}, {}, "two outputs feed"),
        ({"new_sum": "sum"}, {"x": np.ones(1, "f")}, "no output feeds the input 'x'"),
        ({"new_sum": "sum"}, {"sum": np.ones((1, 1), "f")}, "'sum'.*rank"),
    ]:
        with pytest.raises(errors.InvalidArgument, match=message):
            loaded.stream(feedback, initial)
    with pytest.raises(errors.InvalidArgument, match=r"state\(\)"):
        loaded.stream({"new_sum": "sum"}).run(["new_sum"], {})
    with pytest.raises(errors.InvalidArgument, match="cannot feed"):
        session(decoder(DECODERS["Attention"])).stream({"keys": "pick"})
