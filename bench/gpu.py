"""Times Sardonyx on a GPU beside `torch.compile` with CUDA graphs: `python -m bench.gpu`.

Each call takes inputs that are on the GPU, leaves its outputs there, and is waited for. Every
model, batch and runtime gets a process, so that they compile side by side; then they are timed one
at a time.
"""

import argparse
import functools
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import sardonyx
from bench.cache import Feed
from bench.recipes import text, vision

MODELS = {
    "resnet50": vision.classifier("resnet50"),
    "mobilenet_v2": vision.classifier("mobilenet_v2"),
    "bert": text.encoder("bert", text.BERT_BASE),
    "vit_b_16": vision.classifier("vit_b_16"),
}
BATCHES = (1, 32)
PRECISIONS: dict[str, dict[str, Any]] = {
    "float32": {},
    "tf32": {"use_tf32": 1},
    "fast": {"precision": "fast"},
}
TOLERANCES = {"float32": 1e-4, "tf32": 5e-2, "fast": 5e-2}
"""The largest relative L2 distance from the CPU back end's outputs."""


def make_feed(name: str, batch: int) -> Feed:
    if name == "bert":
        return next(text.tokens(batch, 128)())
    return {"input": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def load(name: str, options: dict[str, Any]) -> sardonyx.InferenceSession:
    return sardonyx.InferenceSession(
        MODELS[name].path, providers=[("CUDAExecutionProvider", options)]
    )


def bind(session: sardonyx.InferenceSession, feed: Feed) -> sardonyx.IOBinding:
    binding = session.io_binding()
    for key, array in feed.items():
        binding.bind_ortvalue_input(key, sardonyx.OrtValue.ortvalue_from_numpy(array, "cuda"))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    return binding


def compile_with_torch(name: str, feed: Feed) -> Callable[[], object]:
    import torch
    import torchvision
    import transformers

    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    inputs = [torch.from_numpy(array).cuda() for array in feed.values()]
    if name == "bert":
        module = transformers.BertModel(transformers.BertConfig())
    else:
        module = torchvision.models.get_model(name).to(memory_format=torch.channels_last)
        inputs = [inputs[0].half().contiguous(memory_format=torch.channels_last)]
    compiled = torch.compile(module.eval().half().cuda(), mode="reduce-overhead")

    def call() -> None:
        compiled(*inputs)
        torch.cuda.synchronize()

    return call


def milliseconds(call: Callable[[], object], seconds: float) -> float:
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def distance(actual: list[Any], expected: list[Any]) -> float:
    pairs = zip(actual, expected, strict=True)
    return float(np.max([np.linalg.norm(a - e) / np.linalg.norm(e) for a, e in pairs]))


def measure_torch(name: str, batch: int, seconds: float, ready: Any, turn: Any) -> dict[str, float]:
    try:
        call = compile_with_torch(name, make_feed(name, batch))
        for _ in range(5):
            call()
    finally:
        ready.wait()
    with turn:
        return {"torch": milliseconds(call, seconds)}


def measure_ours(name: str, batch: int, seconds: float, ready: Any, turn: Any) -> dict[str, float]:
    try:
        feed = make_feed(name, batch)
        expected = sardonyx.InferenceSession(MODELS[name].build()).run(None, feed)
        sessions = {label: load(name, options) for label, options in PRECISIONS.items()}
        bindings = {label: bind(session, feed) for label, session in sessions.items()}
        for label in ("float32", "tf32"):
            sessions[label].run_with_iobinding(bindings[label])
    finally:
        ready.wait()
    row = {}
    # The first run in fast precision times its candidates, so it too needs the GPU to itself.
    with turn:
        for label, session in sessions.items():
            call = functools.partial(session.run_with_iobinding, bindings[label])
            call()
            row[label] = milliseconds(call, seconds)
            row[f"{label} error"] = distance(bindings[label].copy_outputs_to_cpu(), expected)
    return row


def first_result(name: str, cache: str) -> float:
    """Seconds from the file to the first result, in a process that has not yet started CUDA."""
    feed = make_feed(name, 1)
    start = time.perf_counter()
    options = {"precision": "fast", "trt_engine_cache_enable": 1, "trt_engine_cache_path": cache}
    load(name, options).run(None, feed)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    arguments = parser.parse_args()
    rows = [(name, batch) for name in arguments.models for batch in BATCHES]
    context = multiprocessing.get_context("spawn")

    with context.Manager() as manager, ProcessPoolExecutor(2 * len(rows), context) as pool:
        shared: tuple[Any, ...] = arguments.seconds, manager.Barrier(2 * len(rows)), manager.Lock()
        jobs = {
            row: [pool.submit(job, *row, *shared) for job in (measure_torch, measure_ours)]
            for row in rows
        }
        results = {row: peer.result() | ours.result() for row, (peer, ours) in jobs.items()}
    print("| Model | Batch | torch.compile | Fast | TF32 | Float32 | Speed-up | Errors |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    for (name, batch), row in results.items():
        errors = ", ".join(f"{row[f'{label} error']:.0e}" for label in reversed(PRECISIONS))
        times = " | ".join(f"{row[label]:.3f}" for label in ("torch", *reversed(PRECISIONS)))
        print(f"| {name} | {batch} | {times} | {row['torch'] / row['fast']:.2f} | {errors} |")
    for batch in BATCHES:
        ratios = [row["torch"] / row["fast"] for key, row in results.items() if key[1] == batch]
        print(f"Batch {batch}: geometric mean {statistics.geometric_mean(ratios):.2f}", flush=True)

    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in arguments.models:
            with tempfile.TemporaryDirectory() as cache:
                cold, cached = (pool.submit(first_result, name, cache).result() for _ in range(2))
            print(
                f"{name}: first result in {cold:.2f} s cold, {cached:.2f} s with the cache",
                flush=True,
            )
    for (name, batch), row in results.items():
        for label, tolerance in TOLERANCES.items():
            if not row[f"{label} error"] <= tolerance:
                raise SystemExit(
                    f"{name} at batch {batch} in {label} differs from the CPU's result"
                )


if __name__ == "__main__":
    main()
