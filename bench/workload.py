"""A workload: one model file, and the inputs that it is called with."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from bench import cache
from bench.cache import Feed


@dataclass(frozen=True)
class Model:
    """An ONNX file, and how to make it."""

    name: str
    write: Callable[[Path], object]

    @property
    def path(self) -> Path:
        return cache.model_path(self.name)

    def build(self) -> Path:
        """Makes the file unless it is in the cache."""
        if not self.path.exists():
            cache.create(self.path, self.write)
        return self.path


@dataclass(frozen=True)
class Workload:
    name: str
    model: Model
    make_feeds: Callable[[], Iterable[Feed]]
    target: float | None = None
    """The speed-up over the faster peer that the project aims for."""
    tolerance: float = 1e-4
    """The largest relative L2 distance from ONNX Runtime's outputs that counts as agreement."""

    @property
    def feeds_path(self) -> Path:
        return cache.feeds_path(self.name)

    @property
    def is_built(self) -> bool:
        return self.model.path.exists() and self.feeds_path.exists()

    def build(self) -> None:
        """Makes whichever of the model and its inputs is not in the cache."""
        self.model.build()
        if not self.feeds_path.exists():
            cache.create(self.feeds_path, lambda draft: cache.save_feeds(draft, self.make_feeds()))

    def feeds(self) -> list[Feed]:
        self.build()
        return cache.load_feeds(self.feeds_path)
