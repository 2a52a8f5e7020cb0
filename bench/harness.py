"""Measures workloads: a fresh process each time, the runtimes taking turns, outputs checked."""

import json
import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench import cache
from bench.compare import distance
from bench.results import Failure, Figures, Row
from bench.runtimes import REFERENCE
from bench.worker import Job, Measurement
from bench.workload import Workload

_TIME_LIMIT_SECONDS = 300


@dataclass(frozen=True)
class Method:
    rounds: int
    """Processes per runtime. Each figure is the median over them."""
    seconds: float
    """Time spent calling the model in each process."""


FULL = Method(rounds=5, seconds=1.0)
QUICK = Method(rounds=1, seconds=0.5)


class WorkerError(Exception):
    """A runtime refused the model, crashed or hung."""


def measure(workload: Workload, runtimes: Sequence[str], threads: int, method: Method) -> Row:
    """A runtime that fails is recorded as a failure, and the others go on."""
    expected = expected_outputs(workload)
    rounds: dict[str, list[tuple[Measurement, float]]] = {runtime: [] for runtime in runtimes}
    failures: dict[str, Failure] = {}
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch) / "outputs"
        for index in range(method.rounds):
            for runtime in _rotated(runtimes, index):
                if runtime in failures:
                    continue
                try:
                    measurement = _run_worker(workload, runtime, threads, method.seconds, outputs)
                except WorkerError as error:
                    failures[runtime] = Failure(str(error))
                else:
                    rounds[runtime].append((measurement, distance(_unpickle(outputs), expected)))
    results = {runtime: failures.get(runtime) or _figures(rounds[runtime]) for runtime in runtimes}
    return Row(workload.name, threads, workload.target, workload.tolerance, results)


def expected_outputs(workload: Workload) -> list[Any]:
    """ONNX Runtime's outputs for each of the workload's inputs."""
    workload.build()
    path = cache.outputs_path(workload.name)
    built = max(source.stat().st_mtime for source in (workload.model.path, workload.feeds_path))
    if not path.exists() or path.stat().st_mtime < built:
        cache.create(path, lambda draft: _run_worker(workload, REFERENCE, 1, 0.0, draft))
    return _unpickle(path)


def _rotated(items: Sequence[str], steps: int) -> list[str]:
    steps %= len(items)
    return [*items[steps:], *items[:steps]]


def _figures(rounds: list[tuple[Measurement, float]]) -> Figures:
    measurements, errors = zip(*rounds, strict=True)
    return Figures(
        version=measurements[0].version,
        latency_ms=statistics.median(m.latency_ms for m in measurements),
        first_result_ms=statistics.median(m.first_result_ms for m in measurements),
        peak_mb=statistics.median(m.peak_mb for m in measurements),
        error=max(errors),
    )


def _run_worker(
    workload: Workload, runtime: str, threads: int, seconds: float, outputs: Path
) -> Measurement:
    _warm_page_cache(workload.model.path)
    paths = str(workload.model.path), str(workload.feeds_path)
    job = Job(runtime, *paths, threads, seconds, str(outputs))
    command = [sys.executable, "-m", "bench.worker", json.dumps(asdict(job))]
    # NumPy's own threads spin for a while after its import.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    try:
        process = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            timeout=_TIME_LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise WorkerError(f"no result within {_TIME_LIMIT_SECONDS} s") from None
    sys.stderr.write(process.stderr)
    if process.returncode < 0:
        raise WorkerError(f"died of {signal.Signals(-process.returncode).name}")
    if not process.stdout:
        raise WorkerError(f"exited with status {process.returncode}")
    reply = json.loads(process.stdout.splitlines()[-1])
    if "failure" in reply:
        raise WorkerError(reply["failure"])
    return Measurement(**reply)


def _warm_page_cache(path: Path) -> None:
    block = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(block):
            pass


def _unpickle(path: Path) -> list[Any]:
    values = []
    with path.open("rb") as file:
        while file.peek(1):
            values.append(pickle.load(file))
    return values
