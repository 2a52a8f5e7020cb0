"""Running a model on Sardonyx and on the oracles. The oracles are imported on first use."""

import re

import numpy as np

import sardonyx
from support.compare import assert_close
from support.models import node_model

PROVIDERS = []
"""Those that `session` uses. pytest's --provider sets them."""


def session(model, optimize=True, threads=1):
    options = sardonyx.SessionOptions(intra_op_num_threads=threads)
    if not optimize:
        options.graph_optimization_level = sardonyx.GraphOptimizationLevel.ORT_DISABLE_ALL
    return sardonyx.InferenceSession(model.SerializeToString(), options, PROVIDERS)


def run(model, feeds, optimize=True, threads=1):
    return session(model, optimize, threads).run(None, feeds)


def run_node(op, inputs, **options):
    """Returns the outputs of one node. The options are those of `node_model`."""
    return run(*node_model(op, inputs, **options))


def run_reference(model, feeds):
    from onnx.reference import ReferenceEvaluator

    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def run_onnxruntime(model, feeds):
    """Runs it without rewrites, which are the source of most of its wrong results."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def check(model, feeds, oracle=run_reference, *, expected=None, rtol=None, atol=None, threads=1):
    """Compares the plain and the optimized run with the `expected` list, or else with the oracle.

    Returns the optimized run's outputs.
    """
    if expected is None:
        expected = oracle(model, feeds)
    assert_close(run(model, feeds, False, threads), expected, rtol, atol, "unoptimized output")
    outputs = run(model, feeds, True, threads)
    assert_close(outputs, expected, rtol, atol, "optimized output")
    return outputs


def check_node(
    op, inputs, oracle=run_reference, *, expected=None, rtol=None, atol=None, threads=1, **options
):
    """`check` on a `node_model`, which gets the other options."""
    model, feeds = node_model(op, inputs, **options)
    return check(model, feeds, oracle, expected=expected, rtol=rtol, atol=atol, threads=threads)


def optimized_ops(model, at_bind=False):
    """The primitives of the optimized graph and its bodies, in order.

    Shape arithmetic, which takes no step in a run, is left out unless `at_bind`.
    """
    lines = session(model).describe().splitlines()
    found = (re.search(r" = (\w+)", line) for line in lines if at_bind or "# at bind" not in line)
    return [match[1] for match in found if match]
