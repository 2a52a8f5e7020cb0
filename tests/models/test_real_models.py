"""Every model of the benchmark's catalog gives ONNX Runtime's outputs, on all its inputs."""

import pytest

import sardonyx
from bench import catalog, harness, runtimes
from bench.compare import distance

runtimes.silence_telemetry()


@pytest.mark.parametrize("name", catalog.WORKLOADS)
def test_matches_onnxruntime(name):
    workload = catalog.WORKLOADS[name]
    expected = harness.expected_outputs(workload)
    session = sardonyx.InferenceSession(workload.model.path)
    for index, (feed, outputs) in enumerate(zip(workload.feeds(), expected, strict=True)):
        error = distance(session.run(None, feed), outputs)
        assert error <= workload.tolerance, f"on input {index}"


@pytest.mark.parametrize("variant", ["int8", "q4", "fp16"])
def test_smaller_forms_stay_as_close_to_float32_as_on_onnxruntime(variant):
    workload = catalog.WORKLOADS[f"xenova_minilm_{variant}"]
    exact = harness.expected_outputs(catalog.WORKLOADS["xenova_minilm"])
    session = sardonyx.InferenceSession(workload.model.build())
    ours = [session.run(None, feed) for feed in workload.feeds()]
    errors = [
        list(map(distance, outputs, exact))
        for outputs in (ours, harness.expected_outputs(workload))
    ]
    # Which way each rounding falls is chance, so the two are equally close only on average.
    assert sum(errors[0]) <= 1.05 * sum(errors[1])
