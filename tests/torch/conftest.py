import pytest
import torch

from sardonyx.torch import Backend


@pytest.fixture
def backend():
    torch.compiler.reset()
    torch.manual_seed(0)
    return Backend()
