"""RNN, GRU and LSTM against ONNX Runtime, as the reference evaluator ignores most options."""

import numpy as np
import pytest

from support import assert_close, check_node, node_model, run, run_node, run_onnxruntime

rng = np.random.default_rng(0)
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def normal(*shape, scale=1.0):
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def operands(op, steps, batch, size, directions=1):
    width = GATES[op] * size
    inputs = [
        normal(steps, batch, 7),
        normal(directions, width, 7, scale=0.4),
        normal(directions, width, size, scale=size**-0.5),
        normal(directions, 2 * width, scale=0.5),
        rng.integers(1, steps + 1, batch, np.int32),
        normal(directions, batch, size),
    ]
    if op == "LSTM":
        inputs += [normal(directions, batch, size), normal(directions, 3 * size)]
    return inputs, {"hidden_size": int(size), "outputs": 3 if op == "LSTM" else 2}


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("seed", range(16))
def test_random_layers(op, seed):
    choose = np.random.default_rng(seed).choice
    direction = str(choose(["forward", "reverse", "bidirectional"]))
    inputs, options = operands(
        op,
        choose([1, 5]),
        choose([1, 2, 11]),
        choose([3, 16, 200]),
        1 + (direction == "bidirectional"),
    )
    inputs[3:] = [x if choose(2) else None for x in inputs[3:]]
    options |= {"direction": direction, "clip": [None, 0.8][choose(2)]}
    options |= {
        "GRU": {"linear_before_reset": seed % 2},
        "LSTM": {"input_forget": int(seed % 4 == 0)},
    }.get(op, {})
    constants = [1, 2, 3] if choose(3) else []
    expected = check_node(
        op, inputs, run_onnxruntime, constants=constants, dynamic=True, threads=2, **options
    )
    wide = [x.astype(np.float64) if x is not None and x.dtype == np.float32 else x for x in inputs]
    assert_close([y.astype(np.float32) for y in run_node(op, wide, **options)], expected)


@pytest.mark.parametrize(
    "activations",
    [
        {
            "activations": ["HardSigmoid", "Softsign", "Relu"],
            "activation_alpha": [0.3],
            "activation_beta": [0.4],
        },
        {
            "activations": ["Sigmoid", "ScaledTanh", "Affine"],
            "activation_alpha": [0.5, 0.7],
            "activation_beta": [2.0, 0.1],
        },
        {"activations": ["Sigmoid", "LeakyRelu", "Elu"], "activation_alpha": [0.2, 0.6]},
        {"activations": ["Softplus", "Tanh", "ThresholdedRelu"], "activation_alpha": [0.1]},
    ],
)
def test_other_activations(activations):
    inputs, options = operands("LSTM", 3, 2, 5)
    check_node("LSTM", inputs[:7], run_onnxruntime, **options, **activations)


def test_an_empty_sequence_gives_zeros():
    inputs, options = operands("LSTM", 3, 2, 5)
    inputs[4][0] = 0
    check_node("LSTM", inputs, run_onnxruntime, **options)


@pytest.mark.parametrize("op", GATES)
def test_threads_do_not_change_a_bit(op):
    inputs, options = operands(op, 6, 1, 264)
    model, feeds = node_model(op, inputs, constants=[1, 2], **options)
    assert_close(run(model, feeds, threads=2), run(model, feeds), 0, 0)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (4, np.array([1, 4], np.int32), "length 4"),
        (5, normal(1, 3, 5), "initial_h"),
        (2, normal(1, 14, 5), "R must"),
    ],
)
def test_bad_operands_are_named(position, value, message):
    inputs, options = operands("GRU", 3, 2, 5)
    inputs[position] = value
    with pytest.raises(Exception, match=f"subject.*{message}"):
        run_node("GRU", inputs, dynamic=True, **options)
