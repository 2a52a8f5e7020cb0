"""Every backend case of the installed `onnx` package, at the tolerance that the case gives.

Each also runs with more and with less known at load, which takes other paths through the engine.
"""

import pickle
import re

import numpy as np
import pytest
from onnx import numpy_helper

from support import assert_close, run
from support.backend_cases import EXCEPTIONS, load_cases

CASES = load_cases()
# These expect more precision than their graphs have when each node rounds its result, as it does
# unoptimized or folded.
NEEDS_FUSION = re.compile(
    r"(logsoftmax_small_log_probability_.*|attention_4d_causal_fp16)_expanded"
)


def as_given(model, feeds):
    pass


def with_open_sizes(model, feeds):
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()


def with_weights(model, feeds, first=1):
    """The tensors from `first` on become constants."""
    for info in list(model.graph.input)[first:]:
        if isinstance(feeds.get(info.name), np.ndarray) and info.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(info.name), info.name))
            model.graph.input.remove(info)


def with_only_constants(model, feeds):
    with_weights(model, feeds, 0)


def with_open_ranks(model, feeds):
    for info in model.graph.input:
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")


@pytest.mark.parametrize("name", [name for name in CASES if name not in EXCEPTIONS])
def test_case(name):
    case = pickle.loads(CASES[name])
    constants = {tensor.name for tensor in case.model.graph.initializer}
    names = [info.name for info in case.model.graph.input if info.name not in constants]
    for inputs, expected in case.data_sets:
        model = pickle.loads(CASES[name]).model
        feeds = dict(zip(names, inputs, strict=True))
        changes = [as_given, with_open_sizes, with_weights, with_open_ranks]
        if not NEEDS_FUSION.match(name):
            plain = run(model, feeds, optimize=False)
            assert_close(plain, expected, case.rtol, case.atol, "unoptimized")
            changes.append(with_only_constants)
        for change in changes:
            change(model, feeds)
            assert_close(run(model, feeds), expected, case.rtol, case.atol, change.__name__)


def test_each_exception_is_a_case():
    assert EXCEPTIONS.keys() <= CASES.keys()
