"""Whole models give PyTorch's gradients and its loss curve."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from bench.training.worker import sardonyx_step, torch_step
from bench.training.workloads import WORKLOADS
from sardonyx.training import Trainer


@pytest.mark.parametrize("name", ["mlp", "mnist_cnn", "transformer", "lstm"])
def test_gradients(name):
    workload = WORKLOADS[name]
    ((batch, labels),) = workload.batches(1)
    module = workload.module().double()
    scores = module(torch.from_numpy(batch).double())
    torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels)).backward()
    found = Trainer(workload.exported()).gradients({"input": batch}, labels)
    expected = {name: parameter.grad.numpy() for name, parameter in module.named_parameters()}
    assert found.keys() == expected.keys()
    ours, theirs = (
        np.concatenate([each[key].ravel() for key in expected]) for each in [found, expected]
    )
    assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


@pytest.mark.parametrize("name", ["mnist_cnn", "transformer", "lstm"])
def test_loss_curve(name):
    workload = WORKLOADS[name]
    batches = workload.batches(50)
    ours, theirs = sardonyx_step(workload, 2), torch_step(workload, 2)
    np.testing.assert_allclose(
        [ours(*b) for b in batches], [theirs(*b) for b in batches], rtol=1e-3
    )


def test_the_fine_tuning_example(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "finetune_sentences.py"
    printed = subprocess.check_output([sys.executable, example], cwd=tmp_path, text=True)
    assert [line.split(":")[0] for line in printed.splitlines()[1:]] == [
        "billing",
        "delivery",
        "login",
    ]
