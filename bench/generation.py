"""Times text generation beside ONNX Runtime: `python -m bench.generation`."""

import argparse
import functools
import importlib
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import runtimes
from bench.cache import Feed
from bench.workload import Model

REPOSITORIES = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}

Step = Callable[[Feed], Any]
"""Takes the next tokens, and returns their logits."""


def _export(repository: str, path: Path) -> None:
    importlib.import_module("examples.generate.export").export(repository, path)


def open_session(runtime: str, name: str, threads: int) -> Any:
    runtimes.silence_telemetry()
    path = Model(f"{name}_decoder", functools.partial(_export, REPOSITORIES[name])).build()
    module = importlib.import_module(runtime)
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    return module.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _caches(session: Any) -> list[Any]:
    return [value for value in session.get_inputs() if value.name.startswith("past_key_values")]


def by_stream(session: Any) -> Step:
    names = [value.name for value in _caches(session)]
    stream = session.stream({name.replace("past_key_values", "present"): name for name in names})
    return lambda feed: stream.run(None, feed)[0]


def by_run(session: Any) -> Step:
    """Feeds each run's caches to the next, which copies nothing on the way in."""
    past = {
        value.name: np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32)
        for value in _caches(session)
    }

    def step(feed: Feed) -> Any:
        logits, *present = session.run(None, feed | past)
        past.update(zip(past, present, strict=True))
        return logits

    return step


@dataclass(frozen=True)
class Generation:
    tokens: list[int]
    seconds: list[float]
    """For the prompt, and then for each token."""


def generate(step: Step, prompt: list[int], count: int) -> Generation:
    """Greedily."""
    result = Generation([], [])
    tokens, seen = prompt, 0
    for _ in range(count):
        feed = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
            "position_ids": seen + np.arange(len(tokens))[None],
        }
        start = time.perf_counter()
        logits = step(feed)
        result.seconds.append(time.perf_counter() - start)
        seen += len(tokens)
        tokens = [int(logits[0, -1].argmax())]
        result.tokens.extend(tokens)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=" or ".join(REPOSITORIES))
    parser.add_argument("--context", type=int, default=1000, help="tokens in the prompt")
    parser.add_argument("--tokens", type=int, default=20, help="tokens to generate")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("-t", "--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    prompt = np.random.default_rng(0).integers(100, 20_000, options.context).tolist()

    print("| model | way | prompt ms | speed-up | ms per token | speed-up | same tokens |")
    print("|---|---|---:|---:|---:|---:|---|")
    for name in options.models or REPOSITORIES:
        peer = open_session(runtimes.REFERENCE, name, options.threads)
        ours = open_session(runtimes.SUBJECT, name, options.threads)
        ways = {"ONNX Runtime": (by_run, peer), "run": (by_run, ours), "stream": (by_stream, ours)}
        results: dict[str, list[Generation]] = {way: [] for way in ways}
        for _ in range(options.rounds):
            for way, (start, session) in ways.items():
                results[way].append(generate(start(session), prompt, options.tokens))
        times = {
            way: (
                1e3 * statistics.median(run.seconds[0] for run in runs),
                1e3 * statistics.median(seconds for run in runs for seconds in run.seconds[1:]),
            )
            for way, runs in results.items()
        }
        peer_prompt, peer_token = times["ONNX Runtime"]
        for way, (first, later) in times.items():
            same = results[way][0].tokens == results["ONNX Runtime"][0].tokens
            print(
                f"| {name} | {way} | {first:.0f} | {peer_prompt / first:.2f}x | {later:.1f} "
                f"| {peer_token / later:.2f}x | {'yes' if same else 'NO'} |"
            )


if __name__ == "__main__":
    main()
