"""What several recipes share: PyTorch's two exporters, downloads and random inputs."""

import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bench.cache import Feed
from bench.workload import Model

FEEDS_PER_WORKLOAD = 4

Exporter = Literal["torchscript", "dynamo"]
Axes = Mapping[int, str]
"""Names for the dimensions of one tensor that stay dynamic."""


def export(
    module: Any,
    path: Path,
    example: Feed,
    dynamic: Mapping[str, Axes],
    outputs: Sequence[str],
    exporter: Exporter = "torchscript",
    call: Callable[[Any, dict[str, Any]], Any] = lambda module, inputs: module(*inputs.values()),
) -> None:
    """Exports a PyTorch module. `call` applies it to the inputs, named as in `example`."""
    import torch

    class Exported(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *inputs: Any) -> Any:
            return call(self.model, dict(zip(example, inputs, strict=True)))

    options: dict[str, Any]
    if exporter == "dynamo":
        shapes = tuple(dict(dynamic.get(name, {})) for name in example)
        options = {"dynamo": True, "dynamic_shapes": (shapes,), "external_data": False}
    else:
        options = {"dynamo": False, "dynamic_axes": dynamic, "opset_version": 17}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Exported().eval(),
            tuple(torch.from_numpy(array) for array in example.values()),
            str(path),
            input_names=list(example),
            output_names=list(outputs),
            verbose=False,
            **options,
        )


def by_keyword(outputs: Sequence[str]) -> Callable[[Any, dict[str, Any]], Any]:
    """How `export` calls a transformers model, whose inputs and outputs go by name."""

    def call(model: Any, inputs: dict[str, Any]) -> tuple[Any, ...]:
        result = model(**inputs)
        return tuple(result[name] for name in outputs)

    return call


def published(name: str, repository: str, file: str) -> Model:
    """A model that is published on the Hugging Face hub as an ONNX file."""

    def write(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)

    return Model(name, write)


def normal(name: str, *shape: int) -> Callable[[], Iterator[Feed]]:
    """Seeded standard-normal values for a model with one float32 input."""

    def make_feeds() -> Iterator[Feed]:
        random = np.random.default_rng(0)
        for _ in range(FEEDS_PER_WORKLOAD):
            yield {name: random.standard_normal(shape, dtype=np.float32)}

    return make_feeds
