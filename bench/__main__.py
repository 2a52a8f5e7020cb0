"""Times Sardonyx beside ONNX Runtime and OpenVINO, and checks its outputs.

Exits with status 1 if Sardonyx fails or gives a wrong answer on any workload.
"""

import argparse
import sys
from pathlib import Path

from bench import catalog, harness, report, runtimes
from bench.workload import Workload


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        default=["float32", "quantized"],
        help="groups, names or shell patterns (default: float32 quantized)",
    )
    add("--list", action="store_true", help="show every workload, and stop")
    add("--build", action="store_true", help="only build the models")
    add("-q", "--quick", action="store_true", help="one short round, on two threads")
    add("-t", "--threads", type=_positive, nargs="+", help="thread counts (default: 2 1)")
    add("-r", "--runtimes", nargs="+", choices=runtimes.NAMES, default=runtimes.NAMES)
    add("--rounds", type=_positive, help="processes per runtime and workload")
    add("--seconds", type=float, help="time spent calling in each process")
    add("--markdown", type=Path, metavar="FILE", help="also write the table here")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    return parser


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, got {text}")
    return int(text)


def _list_workloads() -> None:
    for group, workloads in catalog.GROUPS.items():
        print(group)
        for workload in workloads:
            print(
                f"  {workload.name:<26}{workload.model.path if workload.is_built else 'not built'}"
            )


def _build(workloads: list[Workload]) -> None:
    for workload in workloads:
        if not workload.is_built:
            print(f"building {workload.name}", file=sys.stderr)
            workload.build()


def _benchmark(workloads: list[Workload], options: argparse.Namespace) -> bool:
    usual = harness.QUICK if options.quick else harness.FULL
    method = harness.Method(options.rounds or usual.rounds, options.seconds or usual.seconds)
    names = list(dict.fromkeys(options.runtimes))
    rows = []
    print(report.table_header(names))
    for threads in options.threads or ([2] if options.quick else [2, 1]):
        for workload in workloads:
            rows.append(harness.measure(workload, names, threads, method))
            print(report.table_row(rows[-1]), flush=True)
    if summary := report.summary(rows):
        print(f"\n{summary}")
    for path, render in (options.markdown, report.to_markdown), (options.json, report.to_json):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(rows, method))
    return not any(row.problem(runtimes.SUBJECT) for row in rows)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.list:
        _list_workloads()
        return 0
    try:
        workloads = catalog.select(options.workloads)
    except ValueError as error:
        parser.error(str(error))
    runtimes.silence_telemetry()
    _build(workloads)
    return 0 if options.build or _benchmark(workloads, options) else 1


if __name__ == "__main__":
    sys.exit(main())
