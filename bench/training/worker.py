"""One measurement: one runtime training one model, in a process of its own."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from bench.training.workloads import WORKLOADS, Workload
from bench.worker import memory_mb

Step = Callable[[Any, Any], float]

LEARNING_RATE = 1e-4
WARM_UP_STEPS = 3


def sardonyx_step(workload: Workload, threads: int) -> Step:
    import sardonyx.training

    options = sardonyx.SessionOptions(intra_op_num_threads=threads)
    trainer = sardonyx.training.Trainer(workload.exported(), lr=LEARNING_RATE, sess_options=options)
    return lambda batch, labels: trainer.step({"input": batch}, labels)


def torch_step(workload: Workload, threads: int, backend: Any = None) -> Step:
    import torch

    torch.set_num_threads(threads)
    module = workload.module()
    optimizer = torch.optim.AdamW(module.parameters(), lr=LEARNING_RATE)
    forward = torch.compile(module, backend=backend) if backend else module

    def step(batch: Any, labels: Any) -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            forward(torch.from_numpy(batch)), torch.from_numpy(labels)
        )
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def measure(runtime: str, workload: Workload, threads: int, seconds: float) -> dict[str, Any]:
    """Time and memory count from after the imports."""
    for module in (
        ["sardonyx.training"] if runtime == "sardonyx" else ["torchvision", "torch._dynamo"]
    ):
        __import__(module)
    batches = itertools.cycle(workload.batches())
    resident = memory_mb("VmRSS")
    start = time.perf_counter()
    if runtime == "sardonyx":
        step = sardonyx_step(workload, threads)
    elif runtime == "compiled":
        from sardonyx.torch import Backend

        step = torch_step(workload, threads, Backend())
    else:
        step = torch_step(workload, threads, None if runtime == "eager" else runtime)
    losses = [step(*next(batches))]
    first = time.perf_counter() - start
    losses += [step(*next(batches)) for _ in range(WARM_UP_STEPS)]

    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < WARM_UP_STEPS or time.perf_counter() < deadline:
        batch = next(batches)
        start = time.perf_counter()
        step(*batch)
        times.append(time.perf_counter() - start)
    peak = memory_mb("VmHWM") - resident
    return {
        "ms": statistics.median(times) * 1e3,
        "first_s": first,
        "peak_mb": peak,
        "losses": losses,
    }


if __name__ == "__main__":
    _, runtime, name, threads, seconds = sys.argv
    print(json.dumps(measure(runtime, WORKLOADS[name], int(threads), float(seconds))))
