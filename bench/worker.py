"""One measurement: one runtime on one model, in a process of its own."""

import json
import pickle
import statistics
import sys
import textwrap
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from bench import cache, runtimes


@dataclass(frozen=True)
class Job:
    runtime: str
    model: str
    feeds: str
    threads: int
    seconds: float
    """How long to keep calling. Every input is timed at least once."""
    outputs: str
    """The file that receives the outputs for each input, as consecutive pickles."""


@dataclass(frozen=True)
class Measurement:
    version: str
    latency_ms: float
    """The median time of a call, averaged over the inputs, whose sizes may differ."""
    first_result_ms: float
    """From opening the model's file to holding the first outputs."""
    peak_mb: float
    """The growth of the resident set since just after the import."""


def measure(job: Job) -> Measurement:
    feeds = cache.load_feeds(Path(job.feeds))
    runtime = runtimes.import_runtime(job.runtime)
    resident = memory_mb("VmRSS")

    start = time.perf_counter()
    run = runtime.load(job.model, job.threads)
    run(feeds[0])
    first_result = time.perf_counter() - start

    # This pass is the warm-up too.
    with open(job.outputs, "wb") as file:
        for feed in feeds:
            pickle.dump(list(run(feed)), file, protocol=5)
    # Read now, because the record of a fast model's many calls would outweigh the model.
    peak = memory_mb("VmHWM") - resident

    medians = [statistics.median(times) for times in _time_calls(run, feeds, job.seconds)]
    return Measurement(runtime.version, statistics.fmean(medians) * 1e3, first_result * 1e3, peak)


def _time_calls(run: runtimes.Run, feeds: list[cache.Feed], seconds: float) -> list[list[float]]:
    """Takes the feeds in turn, and returns the times of each."""
    now = time.perf_counter
    record: list[list[float]] = [[] for _ in feeds]
    deadline = now() + seconds
    while not record[0] or now() < deadline:
        for feed, times in zip(feeds, record, strict=True):
            start = now()
            run(feed)
            times.append(now() - start)
    return record


def memory_mb(field: str) -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].removesuffix("kB")) * 1024 / 1e6


def main() -> None:
    """Reads a job from the command line, and prints a measurement or the reason there is none."""
    try:
        reply = asdict(measure(Job(**json.loads(sys.argv[1]))))
    except Exception as error:  # Each runtime has its own exception types.
        reply = {"failure": textwrap.shorten(f"{type(error).__name__}: {error}", 400)}
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
