"""Helpers for tests that build small models and run them.

One operator against the reference evaluator, with and without optimization::

    check_node("Softmax", [x], axis=1)
    check_node("Reshape", [x, shape], constants=[1], dynamic=True, oracle=run_onnxruntime)

A graph in ONNX's text syntax, and what the optimizer makes of it::

    model = text_model("g (float[n,4] x) => (y) { y = MatMul(x, w) }", w=weights)
    check(model, {"x": x})
    assert optimized_ops(model) == ["MatMul"]
"""

from support.compare import assert_close
from support.models import node_model, text_model
from support.running import (
    check,
    check_node,
    optimized_ops,
    run,
    run_node,
    run_onnxruntime,
    run_reference,
    session,
)

__all__ = [
    "assert_close",
    "check",
    "check_node",
    "node_model",
    "optimized_ops",
    "run",
    "run_node",
    "run_onnxruntime",
    "run_reference",
    "session",
    "text_model",
]
