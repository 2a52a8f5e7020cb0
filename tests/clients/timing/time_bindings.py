"""Times one call from each language, through our binding and through the official one.

A call wraps existing data as a tensor, runs on two threads, and gets at the output.

usage: time_bindings.py [WORKLOAD ...]    (default: mlp resnet50)
"""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import onnxruntime

from bench import catalog, harness
from support import languages
from support.build import call

HERE = Path(__file__).parent

Timer = Callable[..., float]
"""Takes a model and its input's sizes, and gives microseconds."""


def timer(*command: object, **variables: object) -> Timer:
    environment = languages.environment(**variables)
    return lambda *arguments: float(call(*command, *arguments, env=environment))


def c_timers(folder: Path) -> Iterator[Timer]:
    [official] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (folder / "libonnxruntime.so.1").symlink_to(official)
    options = "-O2", "-std=c++17", "-isystem", languages.official_headers(folder)
    call("c++", *options, HERE / "calls.cc", official, "-o", folder / "calls")
    for libraries in languages.OUR_LIBRARY.parent, folder:
        yield timer(folder / "calls", LD_LIBRARY_PATH=libraries)


def java_timers(folder: Path) -> Iterator[Timer]:
    official = languages.from_maven(languages.OFFICIAL_JAR, folder)
    for package, jar in ("sardonyx", languages.build_jar(folder)), ("onnxruntime", official):
        source = folder / package / "Calls.java"
        source.parent.mkdir()
        source.write_text((HERE / source.name).read_text().replace("sardonyx", package))
        call("javac", "-cp", jar, source)
        yield timer("java", "-cp", f"{jar}:{source.parent}", "Calls")


def node_timers(folder: Path) -> Iterator[Timer]:
    languages.npm_install(folder, languages.pack_for_npm(folder), "onnxruntime-node")
    script = shutil.copy(HERE / "calls.mjs", folder)
    for package in "sardonyx", "onnxruntime-node":
        yield timer("node", script, package)


def show(workload: str, language: str, ours: float, theirs: float) -> None:
    print(
        f"| {workload} | {language} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f}x |",
        flush=True,
    )


def main(scratch: Path) -> None:
    timers = {}
    for language, make in ("C", c_timers), ("Java", java_timers), ("Node.js", node_timers):
        (scratch / language).mkdir()
        timers[language] = list(make(scratch / language))

    print(
        "| workload | language | Sardonyx us | official us | speed-up |\n|---|---|---:|---:|---:|"
    )
    for workload in catalog.select(sys.argv[1:] or ["mlp", "resnet50"]):
        row = harness.measure(workload, ["sardonyx", "onnxruntime"], 2, harness.QUICK)
        show(
            workload.name, "Python", *(row.value(name, "latency_ms") * 1e3 for name in row.results)
        )
        arguments = workload.model.path, *workload.feeds()[0]["input"].shape
        for language, pair in timers.items():
            show(workload.name, language, *(time(*arguments) for time in pair))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
