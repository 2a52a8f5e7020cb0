"""What a benchmark run found, and the ratios that follow from it."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from bench.runtimes import SUBJECT

Metric = Literal["latency_ms", "first_result_ms", "peak_mb"]


@dataclass(frozen=True)
class Figures:
    """One runtime on one workload: medians over the rounds, and the worst output error."""

    version: str
    latency_ms: float
    first_result_ms: float
    peak_mb: float
    error: float


@dataclass(frozen=True)
class Failure:
    reason: str


@dataclass(frozen=True)
class Row:
    """Every runtime on one workload, at one thread count."""

    workload: str
    threads: int
    target: float | None
    tolerance: float
    results: dict[str, Figures | Failure]

    def value(self, runtime: str, metric: Metric) -> float | None:
        result = self.results.get(runtime)
        return getattr(result, metric) if isinstance(result, Figures) else None

    def best_peer(self, metric: Metric) -> float | None:
        values = (self.value(runtime, metric) for runtime in self.results if runtime != SUBJECT)
        return min((value for value in values if value is not None), default=None)

    def gain(self, metric: Metric) -> float | None:
        """The best peer's figure over Sardonyx's. A wrong answer earns none."""
        ours, theirs = self.value(SUBJECT, metric), self.best_peer(metric)
        return theirs / ours if ours and theirs and not self.problem(SUBJECT) else None

    def problem(self, runtime: str) -> str | None:
        result = self.results.get(runtime)
        if isinstance(result, Failure):
            return result.reason
        if result is not None and result.error > self.tolerance:
            return f"outputs differ by {result.error:.1e}; the limit is {self.tolerance:.0e}"
        return None


def mean_gain(rows: Iterable[Row], metric: Metric) -> float | None:
    """The geometric mean, over the rows that have a gain."""
    gains = [gain for row in rows if (gain := row.gain(metric))]
    return statistics.geometric_mean(gains) if gains else None
