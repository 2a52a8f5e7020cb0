"""Profiles in ONNX Runtime's format: a Chrome trace with an event for each run and each step."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from sardonyx._core import StepProfile


class Profile:
    """The clock that a session's steps are recorded against."""

    def __init__(self, file_prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._origin_ns = time.monotonic_ns()
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
        self._path = f"{file_prefix}_{stamp}_{self.start_time_ns // 1000 % 1_000_000:06}.json"

    def write(self, runs: Sequence[Sequence[StepProfile]], provider: str) -> str:
        """Returns the name of the file."""
        events = [event for steps in runs if steps for event in self._events(steps, provider)]
        with open(self._path, "w") as file:
            json.dump(events, file, indent=0)
        return self._path

    def _events(self, steps: Sequence[StepProfile], provider: str) -> Iterator[dict[str, Any]]:
        for step in steps:
            details = {
                "op_name": step.op,
                "provider": provider,
                "algorithm": step.algorithm,
                "shapes": step.shapes,
                "flops": step.flops,
            }
            name = f"{step.node}_kernel_time"
            yield self._event("Node", name, step.start_ns, step.duration_ns, details)
        start = min(step.start_ns for step in steps)
        end = max(step.start_ns + step.duration_ns for step in steps)
        yield self._event("Session", "model_run", start, end - start, {})

    def _event(
        self, category: str, name: str, start_ns: int, duration_ns: int, details: dict[str, Any]
    ) -> dict[str, Any]:
        return {
            "cat": category,
            "name": name,
            "ph": "X",
            "pid": os.getpid(),
            "tid": 0,
            "ts": (start_ns - self._origin_ns) / 1000,
            "dur": duration_ns / 1000,
            "args": details,
        }
