"""transformers' BERT encoders, with seeded weights."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from bench.cache import Feed
from bench.recipes.common import FEEDS_PER_WORKLOAD, Axes, Exporter, by_keyword, export
from bench.workload import Model

BERT_BASE: Mapping[str, int] = {}
MINILM_L6: Mapping[str, int] = {
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_hidden_layers": 6,
}

_BATCH: Axes = {0: "batch"}
_BATCH_AND_LENGTH: Axes = {0: "batch", 1: "length"}


def encoder(name: str, sizes: Mapping[str, int], exporter: Exporter = "torchscript") -> Model:
    outputs = {"last_hidden_state": _BATCH_AND_LENGTH, "pooler_output": _BATCH}
    return Model(name, lambda path: _write(path, "BertModel", sizes, outputs, exporter))


def classifier(name: str, sizes: Mapping[str, int], exporter: Exporter = "torchscript") -> Model:
    architecture = "BertForSequenceClassification"
    return Model(name, lambda path: _write(path, architecture, sizes, {"logits": _BATCH}, exporter))


def tokens(batch: int, length: int, shortest: int | None = None) -> Callable[[], Iterator[Feed]]:
    """Random tokens. With `shortest`, the rows' lengths spread evenly from it up to `length`."""

    def make_feeds() -> Iterator[Feed]:
        random = np.random.default_rng(0)
        for _ in range(FEEDS_PER_WORKLOAD):
            lengths = random.permutation(np.linspace(shortest or length, length, batch).round())
            mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
            yield {
                "input_ids": random.integers(1000, 30000, mask.shape) * mask,
                "attention_mask": mask,
                "token_type_ids": np.zeros_like(mask),
            }

    return make_feeds


def _write(
    path: Path,
    architecture: str,
    sizes: Mapping[str, int],
    outputs: Mapping[str, Axes],
    exporter: Exporter,
) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    module = getattr(transformers, architecture)(transformers.BertConfig(**sizes))
    with torch.no_grad():
        # Biases and norm scales start out all alike, and the exporters would merge them.
        for parameter in module.parameters():
            if parameter.ndim == 1:
                parameter += 0.02 * torch.randn_like(parameter)
    example = next(tokens(2, 12, shortest=7)())
    dynamic = dict.fromkeys(example, _BATCH_AND_LENGTH) | dict(outputs)
    names = list(outputs)
    export(module, path, example, dynamic, names, exporter, by_keyword(names))
