"""What ran where, and why."""

import operator
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sardonyx.torch.lower import reason_left


class Operator(NamedTuple):
    graph: str
    """"inference", "forward" or "backward"."""
    name: str
    reason: str | None
    """Why it stays in PyTorch. None if the engine takes it."""

    def __str__(self) -> str:
        verdict = "taken" if self.reason is None else f"left, as {self.reason}"
        return f"{self.graph}: {self.name}: {verdict}"


def operators_of(kind: str, module: Any) -> list[Operator]:
    return [
        Operator(kind, str(node.target), reason_left(node))
        for node in module.graph.nodes
        if node.op == "call_function" and node.target is not operator.getitem
    ]


@dataclass
class Report:
    operators: list[Operator] = field(default_factory=list)
    runs: Counter[str] = field(default_factory=Counter)
    """How often the engine has run a part of each kind of graph."""
    compilations: int = 0
    """How many graphs the engine has compiled."""

    @property
    def left(self) -> list[Operator]:
        return [each for each in self.operators if each.reason is not None]

    @property
    def share_taken(self) -> float:
        return 1 - len(self.left) / len(self.operators) if self.operators else 0.0

    def __str__(self) -> str:
        taken = len(self.operators) - len(self.left)
        lines = [f"Sardonyx takes {taken} of {len(self.operators)} operators."]
        counts = Counter(self.operators)
        for each in sorted(counts, key=lambda each: each.reason is None):
            lines.append(f"{counts[each]:5} x {each}")
        return "\n".join(lines)
