"""Exports a language model from the Hugging Face hub to ONNX, with its cache of keys and values.

    pip install torch transformers onnx
    python export.py HuggingFaceTB/SmolLM2-135M-Instruct smollm2

The inputs and outputs have the names that Optimum gives them.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers


class Decoder(torch.nn.Module):
    """Takes and returns the cache as a flat list of tensors: each layer's keys, then its values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        result = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export(repository: str, path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    ids = torch.ones(2, 3, dtype=torch.int64)
    with torch.no_grad():
        layers = model(ids, use_cache=True).past_key_values.layers
    past = [x for layer in layers for x in (layer.keys, layer.values)]
    caches = [f"{i}.{kind}" for i in range(len(layers)) for kind in ("key", "value")]

    tokens = {0: "batch", 1: "length"}
    inputs = {
        "input_ids": tokens,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": tokens,
    }
    inputs |= {f"past_key_values.{name}": {0: "batch", 2: "past"} for name in caches}
    outputs = {"logits": tokens} | {f"present.{name}": {0: "batch", 2: "total"} for name in caches}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Decoder(model).eval(),
            (ids, torch.ones(2, 6, dtype=torch.int64), ids + torch.arange(2, 5), *past),
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=inputs | outputs,
            opset_version=17,
            dynamo=False,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports a language model to ONNX.")
    parser.add_argument("repository")
    parser.add_argument("folder", type=Path, help="gets model.onnx and the tokenizer")
    arguments = parser.parse_args()
    transformers.AutoTokenizer.from_pretrained(arguments.repository).save_pretrained(
        arguments.folder
    )
    export(arguments.repository, arguments.folder / "model.onnx")


if __name__ == "__main__":
    main()
