"""torchvision's classifiers, with seeded weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.recipes.common import Exporter, export, normal
from bench.workload import Model

image = normal("input", 1, 3, 224, 224)


def classifier(architecture: str, exporter: Exporter = "torchscript") -> Model:
    def write(path: Path) -> None:
        import torch
        import torchvision

        torch.manual_seed(0)
        module = torchvision.models.get_model(architecture)
        imitate_training(module, lambda: module(torch.randn(4, 3, 224, 224)))
        example = {"input": torch.randn(2, 3, 224, 224).numpy()}
        dynamic = {"input": {0: "batch"}, "logits": {0: "batch"}}
        export(module, path, example, dynamic, ["logits"], exporter)

    return Model(architecture if exporter == "torchscript" else f"{architecture}_dynamo", write)


def imitate_training(module: Any, run: Callable[[], object]) -> None:
    """Makes activations keep their scale from layer to layer, as a trained model's do.

    Left alone they fade to denormals or blow up. Parameters that start as all zeros are filled too:
    the exporters would merge or drop them.
    """
    import torch

    with torch.no_grad():
        for parameter in module.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
        norms = [part for part in module.modules() if isinstance(part, torch.nn.BatchNorm2d)]
        module.eval()
        for norm in norms:
            norm.momentum = 1.0
            norm.train()
        if norms:
            run()
