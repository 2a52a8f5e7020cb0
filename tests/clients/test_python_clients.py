"""Published packages that use ONNX Runtime give their usual answers on Sardonyx, unmodified."""

import os
import pickle
import sys
from pathlib import Path

import pytest

from bench.compare import distance
from support import languages, samples
from support.build import call


@pytest.mark.parametrize(
    ("client", "tolerance"),
    [
        ("magika", 0),
        ("silero_vad", 0),
        ("rapidocr", 0),
        ("piper", 1e-4),
        ("fastembed", 1e-4),
        ("optimum", 1e-4),
    ],
)
def test_client(client, tolerance, tmp_path):
    def run(*launcher):
        script, result = Path(__file__).with_name("python_client.py"), tmp_path / "result"
        path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(samples.ROOT)])
        environment = languages.environment(PYTHONPATH=path)
        call(sys.executable, *launcher, script, client, result, env=environment, cwd=tmp_path)
        return pickle.loads(result.read_bytes())

    theirs, ours = run(), run("-m", "sardonyx")
    assert (theirs["engines"], ours["engines"]) == ({"onnxruntime"}, {"sardonyx"})
    assert theirs["answer"].size > 0
    assert distance(ours["answer"], theirs["answer"]) <= tolerance
    ours_ms, theirs_ms = ours["seconds"] * 1e3, theirs["seconds"] * 1e3
    print(f"\n{client}: {ours_ms:.1f} ms on Sardonyx, {theirs_ms:.1f} ms on ONNX Runtime")
