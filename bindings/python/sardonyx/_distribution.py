"""Answers `importlib.metadata.version("onnxruntime")`, which some clients ask before importing."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sardonyx.environment import ONNXRUNTIME_VERSION


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        metadata = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {ONNXRUNTIME_VERSION}\n"
        return metadata if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parent / str(path)


class Finder(importlib.metadata.DistributionFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        if getattr(context, "name", None) == "onnxruntime":
            yield _Distribution()
