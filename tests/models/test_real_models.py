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
