"""The runtimes under test, behind one interface.

Importing a runtime and loading a model are separate steps, because only the second is timed.
"""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bench.cache import Feed

SUBJECT = "sardonyx"
REFERENCE = "onnxruntime"
NAMES = (SUBJECT, REFERENCE, "openvino")

Run = Callable[[Feed], Sequence[Any]]


@dataclass(frozen=True)
class Runtime:
    version: str
    load: Callable[[str, int], Run]
    """Takes a model's path and a thread count."""


def silence_telemetry() -> None:
    """Stops both peers from reporting their use to their makers. Call it before importing them."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def import_runtime(name: str) -> Runtime:
    silence_telemetry()
    module = importlib.import_module(name)
    load = _compile_model if name == "openvino" else _open_session
    return Runtime(module.__version__, functools.partial(load, module))


def _open_session(module: Any, path: str, threads: int) -> Run:
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = module.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return functools.partial(session.run, None)


def _compile_model(openvino: Any, path: str, threads: int) -> Run:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True).to_tuple()
