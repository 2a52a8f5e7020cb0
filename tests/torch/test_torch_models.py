"""Whole models, forward and backward, against eager PyTorch.

The batches are small and seeded: where rounding decides a near-tie in a max-pool or a ReLU the
other way, that one element moves a gradient by several times the tolerance.
"""

import copy

import pytest
import torch
import torchvision
import transformers

from bench.training.workloads import WORKLOADS


def mnist_cnn():
    return WORKLOADS["mnist_cnn"].module(), {"input": torch.randn(2, 1, 28, 28)}


def resnet18():
    return torchvision.models.resnet18(num_classes=10), {"x": torch.randn(4, 3, 64, 64)}


def tokens():
    mask = torch.ones(3, 12, dtype=torch.int64)
    mask[1, 7:] = 0
    return {"input_ids": torch.randint(0, 100, (3, 12)), "attention_mask": mask}


def bert():
    config = transformers.BertConfig(
        vocab_size=100,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=64,
    )
    return transformers.BertForSequenceClassification(config).eval(), tokens()


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=100, n_embd=32, n_layer=2, n_head=4, use_cache=False
    )
    return transformers.GPT2LMHeadModel(config).eval(), tokens()


def step(model, inputs):
    output = model(**inputs)
    logits = getattr(output, "logits", output)
    logits.backward(torch.linspace(-1, 1, logits.numel()).view_as(logits))
    return logits


def assert_near(actual, expected, name):
    error = (actual - expected).double().norm()
    assert error <= 1e-3 * expected.double().norm() + 1e-6, name


@pytest.mark.parametrize("make", [mnist_cnn, resnet18, bert, gpt2])
def test_results_and_gradients_match_eager(backend, make):
    model, inputs = make()
    eager = copy.deepcopy(model)
    assert_near(step(torch.compile(model, backend=backend), inputs), step(eager, inputs), "logits")
    for (name, ours), theirs in zip(model.named_parameters(), eager.parameters(), strict=True):
        assert_near(ours.grad, theirs.grad, name)
    for (name, ours), theirs in zip(model.named_buffers(), eager.buffers(), strict=True):
        assert_near(ours, theirs, name)
    assert backend.report.share_taken >= 0.95, str(backend.report)
    assert backend.report.runs["forward"] > 0 and backend.report.runs["backward"] > 0
