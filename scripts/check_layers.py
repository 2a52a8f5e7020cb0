"""Checks that each folder of the engine includes only from the folders that it is built on."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

LAYERS = ["base", "ir", "ops", "onnx", "passes", "runtime", "cpu", "cuda", "training", "api"]
"""The folders of src, each of which may include from those before it."""

ALLOWED = {f"src/{layer}": LAYERS[: index + 1] for index, layer in enumerate(LAYERS)} | {
    "src/cpu/kernels": ["base", "cpu/kernels"],
    "include": [],
    "cli": ["base"],
    "bindings": ["base"],
    "examples": [],
}

CONFINED = {
    "hwy/": "src/cpu/kernels",
    "immintrin.h": "src/cpu/kernels",
    "arm_neon.h": "src/cpu/kernels",
    "protozero/": "src/onnx",
}
"""Libraries that only one folder may use."""

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def fault(file: Path, header: str) -> str | None:
    """Says what is wrong with `file` including `header`, if anything."""
    for library, folder in CONFINED.items():
        if header.startswith(library) and not file.is_relative_to(folder):
            return f"only {folder} may include {header}"
    if header.startswith(".."):
        return f"{header} must be named from src"
    if header.partition("/")[0] not in LAYERS:
        return None
    folder = max((folder for folder in ALLOWED if file.is_relative_to(folder)), key=len)
    if not any(header.startswith(f"{layer}/") for layer in ALLOWED[folder]):
        return f"{folder} may not include {header}"
    return None


def faults() -> Iterator[str]:
    files = {file for folder in ALLOWED for file in (ROOT / folder).rglob("*")}
    for file in sorted(files):
        if file.suffix not in {".h", ".cc"} or "node_modules" in file.parts:
            continue
        name = file.relative_to(ROOT)
        for number, line in enumerate(file.read_text().splitlines(), start=1):
            if (match := INCLUDE.match(line)) and (found := fault(name, match[1])):
                yield f"{name}:{number}: {found}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
