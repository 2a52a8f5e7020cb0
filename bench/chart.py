"""Draws the speed-ups of a benchmark run: `python -m bench.chart BENCH.json CHART.svg`."""

import json
import statistics
import sys
from pathlib import Path

import matplotlib.pyplot as plt

from bench.catalog import GROUPS


def main(results: str, chart: str) -> None:
    names = {workload.name for workload in GROUPS["float32"]}
    rows = [
        row for row in json.loads(Path(results).read_text())["rows"] if row["workload"] in names
    ]
    threads = max(row["threads"] for row in rows)
    gains = {row["workload"]: row["speed_up"] for row in rows if row["threads"] == threads}
    ordered = sorted(gains, key=gains.__getitem__)

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sardonyx", "font.size": 10})
    figure, axes = plt.subplots(figsize=(7.5, 4.4), layout="constrained")
    bars = axes.barh(ordered, [gains[name] - 1 for name in ordered], left=1, color="#a8432b")
    axes.bar_label(bars, [f"{gains[name]:.2f}x" for name in ordered], padding=3)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    axes.set_xlim(1, 1.6 * max(gains.values()))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"speed-up over the faster of ONNX Runtime and OpenVINO, on {threads} threads")
    axes.set_title(
        f"float32 inference: geometric mean {statistics.geometric_mean(gains.values()):.2f}x",
        loc="left",
    )
    figure.savefig(chart, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
