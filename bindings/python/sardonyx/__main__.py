"""Runs an unchanged Python program with Sardonyx in the place of ONNX Runtime.

usage: python -m sardonyx SCRIPT [ARGUMENT ...]
       python -m sardonyx -m MODULE [ARGUMENT ...]
"""

import runpy
import sys
from pathlib import Path

from sardonyx import replace_onnxruntime


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(__doc__, end="")
        case ["-m", module, *arguments]:
            sys.argv = [module, *arguments]
            replace_onnxruntime()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if not script.startswith("-"):
            if not Path(script).exists():
                sys.exit(f"python -m sardonyx: no such file: {script}")
            sys.argv = [script, *arguments]
            if not getattr(sys.flags, "safe_path", False):
                sys.path[0] = str(Path(script).resolve().parent)
            replace_onnxruntime()
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
