"""Runs the tests of the kernels on each instruction set that this CPU has, below its best."""

import os
import subprocess
import sys

from sardonyx import _core

LADDERS = [["AVX512", "AVX2", "SSE4", "scalar"], ["NEON", "scalar"]]
KERNEL_TESTS = ["tests/onnx", "tests/passes", "tests/training"]


def main() -> int:
    best = _core.cpu_isa()
    ladder = next(ladder for ladder in LADDERS if best in ladder)
    for isa in ladder[ladder.index(best) + 1 :]:
        print(f"SARDONYX_MAX_ISA={isa}", flush=True)
        command = [sys.executable, "-m", "pytest", "-q", "--numprocesses", "auto", *KERNEL_TESTS]
        if status := subprocess.call(command, env=os.environ | {"SARDONYX_MAX_ISA": isa}):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
