"""PyTorch on Sardonyx: `torch.compile(model, backend="sardonyx")`, which needs no import.

AOTAutograd hands over graphs of ATen operators (`backend`). Each node that the table lowers
(`lowerings`, `lower`) joins a run of its neighbours (`partition`), and each run becomes one graph
of the engine (`segment`). The other nodes stay in PyTorch.
"""

from sardonyx.torch.backend import Backend, explain
from sardonyx.torch.report import Report

__all__ = ["Backend", "Report", "explain"]
