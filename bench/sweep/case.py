"""One operator with its inputs, described without building either."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from bench.cache import Feed

IR_VERSION = 11
OPSETS = {"": 23, "ai.onnx.ml": 3, "com.microsoft": 1}


@dataclass(frozen=True)
class Random:
    """An input of uniform random values in [low, high)."""

    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float
    is_constant: bool = False

    @property
    def constant(self) -> "Random":
        return replace(self, is_constant=True)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if self.dtype.startswith("float"):
            values = rng.random(self.shape, np.float32) * (self.high - self.low) + self.low
            return np.asarray(values, self.dtype)
        whole = np.asarray(rng.integers(int(self.low), int(self.high), self.shape))
        return whole.astype(str).astype(object) if self.dtype == "str" else whole.astype(self.dtype)

    def __str__(self) -> str:
        return f"{'' if self.dtype == 'float32' else self.dtype}[{','.join(map(str, self.shape))}]"


def tensor(*shape: int, dtype: str = "float32", low: float = -3, high: float = 3) -> Random:
    if dtype == "bool":
        low, high = 0, 2
    return Random(shape, dtype, max(low, 0) if dtype.startswith("uint") else low, high)


def weights(*shape: int) -> Random:
    return tensor(*shape, low=-0.1, high=0.1).constant


def indices(*shape: int, below: int) -> Random:
    return tensor(*shape, dtype="int64", low=0, high=below)


class Case:
    """An input is a `Random`, None for one left out, or else the elements of a constant."""

    def __init__(
        self,
        op: str,
        *inputs: Any,
        outputs: int = 1,
        domain: str = "",
        opset: int | None = None,
        tolerance: float | None = 1e-4,
        **attributes: Any,
    ) -> None:
        """A `tolerance` of None is for random results, which cannot be compared."""
        self.op, self.inputs, self.attributes = op, inputs, attributes
        self.outputs, self.domain, self.opset, self.tolerance = outputs, domain, opset, tolerance

    @property
    def name(self) -> str:
        words = [str(value) for value in self.inputs if isinstance(value, Random)][:3]
        words += [_brief(value) for value in self.inputs if isinstance(value, list | int)]
        words += [f"{key}={_brief(value)}" for key, value in self.attributes.items()][:4]
        return " ".join([self.op, *words])

    def build(self) -> tuple[ModelProto, Feed]:
        rng = np.random.default_rng(0)
        names = ["" if value is None else f"x{i}" for i, value in enumerate(self.inputs)]
        feed, constants = {}, []
        for name, value in zip(names, self.inputs, strict=True):
            if isinstance(value, Random) and not value.is_constant:
                feed[name] = value.draw(rng)
            elif name:
                array = value.draw(rng) if isinstance(value, Random) else np.asarray(value)
                constants.append(numpy_helper.from_array(array, name))
        outputs = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op, names, outputs, domain=self.domain, **self.attributes)],
            self.op,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            constants,
        )
        opsets = OPSETS | ({self.domain: self.opset} if self.opset else {})
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION), feed


def _brief(value: Any) -> str:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return f"{value:g}" if isinstance(value, float) else str(value)
    return f"({','.join(map(_brief, value))})" if len(value) <= 8 else "..."
