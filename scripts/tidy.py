"""Runs clang-tidy, in parallel, on the sources of a configured build and on the examples.

usage: python scripts/tidy.py BUILD [FILE_OR_FOLDER ...]
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = [ROOT / folder for folder in ("bench", "bindings", "cli", "examples", "src", "tests")]

# From release 21 on it skips system headers, which is most of each file.
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
# A kernel file includes itself once for each instruction set. Checking one of them is enough.
ONE_TARGET = "--extra-arg=-DHWY_COMPILE_ONLY_STATIC"
PUBLIC_HEADERS = f"--extra-arg=-I{ROOT}/include"


def check(build: Path, file: Path) -> bool:
    command = [CLANG_TIDY, "--quiet", f"-p={build}", ONE_TARGET, PUBLIC_HEADERS, str(file)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    build, *chosen = (Path(argument).resolve() for argument in sys.argv[1:])
    commands = json.loads((build / "compile_commands.json").read_text())
    # The examples are projects of their own. clang-tidy infers their flags from the other files'.
    compiled = sorted(
        {*(Path(command["file"]) for command in commands), *ROOT.glob("examples/*/*.cc")}
    )
    files = [file for file in compiled if any(map(file.is_relative_to, chosen or FOLDERS))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(lambda file: check(build, file), files))
    print(f"clang-tidy: {passed} of {len(files)} files are clean")
    return 0 if passed == len(files) else 1


if __name__ == "__main__":
    sys.exit(main() if sys.argv[1:] else __doc__)
