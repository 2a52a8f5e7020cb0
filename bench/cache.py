"""Where built models and their inputs are kept, outside the checkout.

::

    ~/.cache/sardonyx/models/resnet50.onnx
    ~/.cache/sardonyx/models/inputs/resnet50/0.npz, 1.npz, ...
    ~/.cache/sardonyx/models/outputs/resnet50.pickle

Each ``.npz`` file holds the inputs of one call, so ``sardonyx run --input`` reads it too.
``SARDONYX_MODELS`` names another folder.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
"""The inputs of one call, by name."""


def root() -> Path:
    """The folder that holds every model."""
    if folder := os.environ.get("SARDONYX_MODELS"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sardonyx" / "models"


def model_path(model: str) -> Path:
    return root() / f"{model}.onnx"


def feeds_path(workload: str) -> Path:
    return root() / "inputs" / workload


def outputs_path(workload: str) -> Path:
    return root() / "outputs" / f"{workload}.pickle"


def create(path: Path, write: Callable[[Path], object]) -> None:
    """Has `write` make a file or folder, which appears at `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        draft = Path(scratch) / path.name
        write(draft)
        if path.is_dir():
            shutil.rmtree(path)
        draft.replace(path)


def save_feeds(folder: Path, feeds: Iterable[Feed]) -> None:
    folder.mkdir()
    for index, feed in enumerate(feeds):
        arrays: dict[str, Any] = {
            name: array.astype(str) if array.dtype == object else array
            for name, array in feed.items()
        }
        np.savez(folder / f"{index}.npz", **arrays)


def load_feeds(folder: Path) -> list[Feed]:
    files = sorted(folder.glob("*.npz"), key=lambda file: int(file.stem))
    return [dict(np.load(file)) for file in files]
