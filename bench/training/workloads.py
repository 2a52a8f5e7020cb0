"""The models that are trained, as PyTorch modules with seeded weights, and their batches."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import cache

CLASSES = 10


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable[[Any], Any]
    """Takes `torch.nn`, and gives the module."""
    shape: tuple[int, ...]

    def module(self) -> Any:
        import torch

        torch.manual_seed(0)
        return self.make(torch.nn).train()

    def batches(self, count: int = 4) -> list[tuple[NDArray[np.float32], NDArray[np.int64]]]:
        random = np.random.default_rng(0)
        return [
            (
                random.standard_normal(self.shape, np.float32),
                random.integers(0, CLASSES, self.shape[0]),
            )
            for _ in range(count)
        ]

    def exported(self) -> Path:
        """The module as ONNX in training mode, with a dynamic batch."""
        path = cache.model_path(f"training_{self.name}")
        if not path.exists():
            cache.create(path, self._export)
        return path

    def _export(self, path: Path) -> None:
        import torch

        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self.module(),
                (torch.zeros(self.shape),),
                path,
                input_names=["input"],
                output_names=["logits"],
                dynamic_axes={"input": {0: "batch"}},
                training=torch.onnx.TrainingMode.TRAINING,
                do_constant_folding=False,
                opset_version=17,
                dynamo=False,
            )


def _mlp(nn: Any) -> Any:
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, CLASSES))


def _mnist_cnn(nn: Any) -> Any:
    features = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(
        *features, nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, CLASSES)
    )


def _torchvision(architecture: str, **options: Any) -> Callable[[Any], Any]:
    def make(_: Any) -> Any:
        import torchvision

        return torchvision.models.get_model(architecture, num_classes=CLASSES, **options)

    return make


def _classifier(nn: Any, encoder: Any, width: int) -> Any:
    """Classifies the mean of what the encoder makes of a sequence."""

    class Classifier(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = encoder
            self.head = nn.Linear(width, CLASSES)

        def forward(self, sequence: Any) -> Any:
            states = self.encoder(sequence)
            return self.head((states[0] if isinstance(states, tuple) else states).mean(1))

    return Classifier()


def _transformer(nn: Any) -> Any:
    layers = [nn.TransformerEncoderLayer(256, 4, 1024, 0.0, batch_first=True) for _ in range(4)]
    return _classifier(nn, nn.Sequential(*layers), 256)


def _lstm(nn: Any) -> Any:
    return _classifier(nn, nn.LSTM(32, 128, 2, batch_first=True), 128)


TARGETED = [
    Workload("mlp", _mlp, (64, 784)),
    Workload("mnist_cnn", _mnist_cnn, (64, 1, 28, 28)),
    Workload("resnet18", _torchvision("resnet18"), (16, 3, 112, 112)),
    Workload("transformer", _transformer, (8, 128, 256)),
]
OTHERS = [
    Workload("lstm", _lstm, (16, 50, 32)),
    Workload("mobilenet_v2", _torchvision("mobilenet_v2", dropout=0.0), (8, 3, 128, 128)),
]
WORKLOADS = {workload.name: workload for workload in TARGETED + OTHERS}
