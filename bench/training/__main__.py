import argparse
import json
import math
import statistics
import subprocess
import sys
from typing import Any

from bench.training.workloads import TARGETED, WORKLOADS

PEERS = ["eager", "inductor"]
LOSS_TOLERANCE = 5e-3


def run_worker(runtime: str, name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    job = [runtime, name, str(arguments.threads), str(arguments.seconds)]
    reply = subprocess.check_output(
        [sys.executable, "-m", "bench.training.worker", *job], text=True
    )
    return dict(json.loads(reply.splitlines()[-1]))


def measure(name: str, arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    """Each runtime's medians over rounds in which they take turns. Their losses must agree."""
    runtimes = [arguments.ours, *arguments.peers]
    rounds = [
        {runtime: run_worker(runtime, name, arguments) for runtime in runtimes}
        for _ in range(arguments.rounds)
    ]
    for peer in arguments.peers:
        pairs = zip(rounds[0][arguments.ours]["losses"], rounds[0][peer]["losses"], strict=True)
        if not all(math.isclose(*pair, rel_tol=LOSS_TOLERANCE) for pair in pairs):
            sys.exit(f"{name}: the losses differ from those of {peer}: {rounds[0]}")
    return {
        runtime: {
            key: statistics.median(each[runtime][key] for each in rounds)
            for key in ["ms", "peak_mb"]
        }
        for runtime in runtimes
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.training")
    parser.add_argument(
        "workloads",
        nargs="*",
        default=[workload.name for workload in TARGETED],
        help=", ".join(WORKLOADS),
    )
    parser.add_argument(
        "--ours",
        default="sardonyx",
        choices=["sardonyx", "compiled"],
        help="the Trainer, or torch.compile on Sardonyx with PyTorch's loss and optimizer",
    )
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()

    titles = ["workload", *(f"{runtime} ms" for runtime in [arguments.ours, *arguments.peers])]
    titles += ["speed-up", "peak MB", "peer's", "memory"]
    print(f"| {' | '.join(titles)} |\n|---|{'---:|' * (len(titles) - 1)}")
    gains, memories = [], []
    for name in arguments.workloads:
        WORKLOADS[name].exported()
        figures = measure(name, arguments)
        ours = figures[arguments.ours]
        best = {key: min(figures[peer][key] for peer in arguments.peers) for key in ours}
        gains.append(best["ms"] / ours["ms"])
        memories.append(ours["peak_mb"] / best["peak_mb"])
        cells = [name, *(f"{each['ms']:.3g}" for each in figures.values()), f"{gains[-1]:.2f}x"]
        cells += [f"{ours['peak_mb']:.0f}", f"{best['peak_mb']:.0f}", f"{memories[-1]:.2f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)
    gain, memory = map(statistics.geometric_mean, [gains, memories])
    print(f"\nGeometric means: {gain:.2f}x the speed, {memory:.2f}x the memory.")


main()
