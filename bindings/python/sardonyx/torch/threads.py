"""After each of its parallel operators, PyTorch's OpenMP workers spin for milliseconds, on the
cores that the engine is about to use. OpenMP has a call that dismisses them until next needed."""

import ctypes

import torch

_SOFT_PAUSE = 1
_pause = ctypes.CDLL(torch._C.__file__).omp_pause_resource_all


def dismiss_pytorch_workers() -> None:
    _pause(_SOFT_PAUSE)
