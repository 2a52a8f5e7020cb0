"""Every backend case of the installed `onnx` package, at the tolerance that the case gives."""

import pickle

import pytest

from support import assert_close, session
from support.backend_cases import load_cases

CASES = load_cases()

# The cases that no other implementation can match, with the reason.
EXCEPTIONS = {}


@pytest.mark.parametrize("name", [name for name in CASES if name not in EXCEPTIONS])
def test_case(name):
    case = pickle.loads(CASES[name])
    for optimize in (True, False):
        loaded = session(case.model, optimize)
        names = [info.name for info in loaded.get_inputs()]
        for inputs, expected in case.data_sets:
            outputs = loaded.run(None, dict(zip(names, inputs, strict=True)))
            assert_close(outputs, expected, case.rtol, case.atol, f"{optimize=}: output")
