"""Times single operators beside ONNX Runtime, and checks that the outputs agree.

A ratio above 1 means that Sardonyx is faster. Exits with status 1 if it fails or disagrees.
"""

import argparse
import fnmatch
import math
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import runtimes
from bench.cache import Feed
from bench.compare import distance
from bench.sweep import arithmetic, layers, movement, tabular
from bench.sweep.case import Case

FAMILIES = arithmetic.FAMILIES | movement.FAMILIES | layers.FAMILIES | tabular.FAMILIES
HEADER = "| Case | Sardonyx µs | ONNX Runtime µs | Ratio |\n|---|---:|---:|---:|"


@dataclass
class Row:
    family: str
    case: Case
    ours: float = math.inf
    theirs: float = math.inf
    problem: str = ""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        figures = f"{self.ours * 1e6:.1f} | {self.theirs * 1e6:.1f} | {self.ratio:.2f}"
        return f"| {self.case.name} | {f'| | {self.problem}' if self.problem else figures} |"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], help="families, operators or shell patterns for cases")
    add("--list", action="store_true", help="show the cases, and stop")
    add("-t", "--threads", type=int, default=2)
    add("--rounds", type=int, default=3, help="turns of each runtime; its best median counts")
    add("--seconds", type=float, default=0.02, help="time spent calling in each turn")
    add("--below", type=float, default=math.inf, metavar="RATIO", help="show only these cases")
    add("--markdown", type=Path, metavar="FILE", help="also write the whole table here")
    return parser


def _select(patterns: list[str]) -> list[Row]:
    return [
        Row(family, case)
        for family, cases in FAMILIES.items()
        for case in cases()
        if any(
            p in (family, case.op, case.name) or fnmatch.fnmatchcase(case.name, p) for p in patterns
        )
    ]


def _turn(name: str, path: Path, feed: Feed, options: argparse.Namespace) -> tuple[float, Any]:
    """The median call and its outputs. The session ends here, so its threads spin no longer."""
    run = runtimes.import_runtime(name).load(str(path), options.threads)
    outputs = run(feed)
    times: list[float] = []
    deadline = time.perf_counter() + options.seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times), outputs


def _measure(row: Row, path: Path, options: argparse.Namespace) -> None:
    model, feed = row.case.build()
    path.write_bytes(model.SerializeToString())
    for _ in range(options.rounds):
        theirs, expected = _turn(runtimes.REFERENCE, path, feed, options)
        ours, actual = _turn(runtimes.SUBJECT, path, feed, options)
        row.ours, row.theirs = min(row.ours, ours), min(row.theirs, theirs)
        if (
            row.case.tolerance is not None
            and (error := distance(actual, expected)) > row.case.tolerance
        ):
            row.problem = f"differs by {error:.1e}"


def _summary(rows: list[Row]) -> str:
    lines = ["| Family | Cases | Geometric mean | Worst | Below 0.9 |", "|---|---:|---:|---:|---:|"]
    for family in [*dict.fromkeys(row.family for row in rows), "all"]:
        ratios = [row.ratio for row in rows if family in (row.family, "all") and not row.problem]
        if ratios:
            mean, slow = statistics.geometric_mean(ratios), sum(ratio < 0.9 for ratio in ratios)
            lines.append(f"| {family} | {len(ratios)} | {mean:.2f} | {min(ratios):.2f} | {slow} |")
    return "\n".join(lines)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    rows = _select(options.cases)
    if not rows:
        parser.error(f"no case matches; the families are {', '.join(FAMILIES)}")
    if options.list:
        print("\n".join(f"{row.family:<14}{row.case.name}" for row in rows))
        return 0
    print(HEADER)
    with tempfile.TemporaryDirectory() as folder:
        for row in rows:
            try:
                _measure(row, Path(folder, "case.onnx"), options)
            except Exception as error:  # one operator's failure should not end the sweep
                row.problem = f"{type(error).__module__.split('.')[0]}: {str(error)[:160]}"
            if row.problem or row.ratio < options.below:
                print(row, flush=True)
    print(f"\n{_summary(rows)}")
    if options.markdown:
        options.markdown.write_text("\n".join([_summary(rows), "", HEADER, *map(str, rows), ""]))
    return int(any(row.problem for row in rows))


if __name__ == "__main__":
    sys.exit(main())
