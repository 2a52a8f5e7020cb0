"""The benchmark harness: its arithmetic, and that a failure or a wrong answer cannot score."""

import json
import math

import numpy as np
import pytest

from bench import catalog, harness, report
from bench.compare import distance
from bench.recipes.common import normal
from bench.results import Failure, Figures, Row, mean_gain
from bench.workload import Model, Workload
from support import samples


@pytest.mark.parametrize(
    ("actual", "expected", "result"),
    [
        ([3.0, 4.5], [3.0, 4.0], 0.1),
        ([np.nan, -np.inf, 2.0], [np.nan, -np.inf, 2.0], 0),
        ([np.nan], [1.0], math.inf),
        ([1.0], [np.nan], math.inf),
        ([[1.0]], [1.0], math.inf),
        ([1], [1.0], math.inf),
        (["a", "b"], ["a", "c"], 0.5),
    ],
)
def test_distance(actual, expected, result):
    assert distance([np.array(actual)], [np.array(expected)]) == pytest.approx(result)


def test_distance_of_maps_and_sequences():
    assert distance([[{"b": 4.5, "a": 3.0}]], [[{"a": 3.0, "b": 4.0}]]) == pytest.approx(0.1)
    assert distance([{"a": 1.0}], [{"b": 1.0}]) == math.inf
    assert distance([], [np.ones(1)]) == math.inf


def row(ours, *peers, error=0.0):
    def result(time, error=0.0):
        return Failure("cannot load") if time is None else Figures("1", time, 1, 1, error)

    results = dict(zip(["onnxruntime", "openvino"], map(result, peers), strict=True))
    return Row("mlp", 2, None, 1e-4, {"sardonyx": result(ours, error), **results})


def test_gains_are_over_the_faster_peer_that_ran():
    assert mean_gain([row(1, 3, 2), row(1, 8, None)], "latency_ms") == pytest.approx(4)


def test_a_wrong_answer_has_no_gain():
    wrong = row(1, 2, 2, error=math.inf)
    assert wrong.gain("latency_ms") is None
    assert "outputs differ" in report.summary([wrong])
    assert "Infinity" not in report.to_json([wrong], harness.QUICK)


def test_selection():
    names = [workload.name for workload in catalog.select(["mobilenet_v?", "float32"])]
    assert (names[:2], len(names)) == (["mobilenet_v2", "mobilenet_v3"], 14)
    with pytest.raises(ValueError, match="resnet7"):
        catalog.select(["resnet7"])


def test_a_runtime_that_fails_drops_out_and_the_others_are_measured(tmp_path, monkeypatch):
    monkeypatch.setenv("SARDONYX_MODELS", str(tmp_path))
    monkeypatch.chdir(samples.ROOT)
    model = Model("scaled", lambda path: samples.save(samples.SCALED, path))
    method = harness.Method(rounds=1, seconds=0)
    result = harness.measure(
        Workload("w", model, normal("x", 4)), ["sardonyx", "absent"], 1, method
    )
    assert result.results["sardonyx"].error == 0
    assert "absent" in result.problem("absent")
    assert json.loads(report.to_json([result], method))["rows"][0]["workload"] == "w"
