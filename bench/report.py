"""Results as Markdown and as JSON."""

import json
import os
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from bench.catalog import GROUPS
from bench.harness import Method
from bench.results import Figures, Row, mean_gain
from bench.runtimes import SUBJECT


def table_header(runtimes: Sequence[str]) -> str:
    titles = ["workload", "threads", *(f"{runtime} ms" for runtime in runtimes), "speed-up"]
    titles += ["target", "first ms", "peer's", "sooner", "peak MB", "peer's", "memory", "error"]
    rules = ["---", *["---:"] * (len(titles) - 1)]
    return f"{_line(titles, len(runtimes))}\n{_line(rules, len(runtimes))}"


def table_row(row: Row) -> str:
    ours = row.results.get(SUBJECT)
    cells = [
        row.workload,
        str(row.threads),
        *(_number(row.value(runtime, "latency_ms")) for runtime in row.results),
        _ratio(row.gain("latency_ms")),
        _ratio(row.target),
        _number(row.value(SUBJECT, "first_result_ms")),
        _number(row.best_peer("first_result_ms")),
        _ratio(row.gain("first_result_ms")),
        _number(row.value(SUBJECT, "peak_mb")),
        _number(row.best_peer("peak_mb")),
        _ratio(_inverse(row.gain("peak_mb"))),
        f"{ours.error:.0e}" if isinstance(ours, Figures) else "",
    ]
    return _line(cells, len(row.results))


def summary(rows: Sequence[Row]) -> str:
    """The geometric means of each group and thread count, then whatever went wrong."""
    problems = {
        f"- {row.workload} on {runtime}: {problem}": None
        for row in rows
        for runtime in row.results
        if (problem := row.problem(runtime))
    }
    return "\n".join([*_means(rows), *problems])


def to_markdown(rows: Sequence[Row], method: Method) -> str:
    versions = {
        f"{runtime} {result.version}": None
        for row in rows
        for runtime, result in row.results.items()
        if isinstance(result, Figures)
    }
    setting = (
        f"{_machine()}; {', '.join(versions)}. "
        f"Medians over {method.rounds} process(es) of {method.seconds:g} s each."
    )
    table = "\n".join([table_header(list(rows[0].results)), *map(table_row, rows)])
    return f"{setting}\n\n{table}\n\n{summary(rows)}\n"


def to_json(rows: Sequence[Row], method: Method) -> str:
    document = {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": _machine(),
        "method": asdict(method),
        "rows": [asdict(row) | {"speed_up": row.gain("latency_ms")} for row in rows],
    }
    # JSON has no infinity, which is the error of an output with the wrong shape.
    finite = json.loads(json.dumps(document), parse_constant=lambda _: None)
    return json.dumps(finite, indent=1) + "\n"


def _means(rows: Sequence[Row]) -> Iterator[str]:
    for group, workloads in GROUPS.items():
        names = {workload.name for workload in workloads}
        for threads in dict.fromkeys(row.threads for row in rows):
            members = [row for row in rows if row.workload in names and row.threads == threads]
            counted = sum(row.gain("latency_ms") is not None for row in members)
            if counted > 1:
                yield (
                    f"- {group}, {threads} thread(s), geometric means over {counted} of "
                    f"{len(names)} workloads: speed-up {_ratio(mean_gain(members, 'latency_ms'))}, "
                    f"first result {_ratio(mean_gain(members, 'first_result_ms'))} sooner, "
                    f"memory {_ratio(_inverse(mean_gain(members, 'peak_mb')))}"
                )


def _machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores"


def _line(cells: Sequence[str], runtimes: int) -> str:
    """Columns have fixed widths, so that rows line up when printed one by one."""
    widths = [7, *[14] * runtimes, 8, 6, 8, 6, 6, 7, 6, 6, 5]
    padded = (cell.rjust(width) for cell, width in zip(cells[1:], widths, strict=True))
    return f"| {cells[0]:<24} | {' | '.join(padded)} |"


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}x"


def _inverse(value: float | None) -> float | None:
    return None if value is None else 1 / value
