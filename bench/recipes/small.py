"""Models so small that the runtime's own overhead decides their speed."""

from pathlib import Path

import numpy as np

from bench.recipes.common import export
from bench.workload import Model


def _write_lstm(path: Path) -> None:
    import torch

    torch.manual_seed(0)
    module = torch.nn.LSTM(128, 128, num_layers=2, batch_first=True)
    axes = {name: {0: "batch", 1: "length"} for name in ("input", "output")}
    example = {"input": np.zeros((1, 100, 128), np.float32)}
    export(module, path, example, axes, ["output"], call=lambda lstm, feed: lstm(feed["input"])[0])


def _write_mlp(path: Path) -> None:
    import torch
    from torch.nn import Linear, ReLU, Sequential

    torch.manual_seed(0)
    module = Sequential(Linear(32, 64), ReLU(), Linear(64, 64), ReLU(), Linear(64, 10))
    axes = {0: "batch"}
    example = {"input": np.zeros((2, 32), np.float32)}
    export(module, path, example, {"input": axes, "logits": axes}, ["logits"])


LSTM = Model("lstm", _write_lstm)
MLP = Model("mlp", _write_mlp)
