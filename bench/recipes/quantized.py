"""Integer models, made by ONNX Runtime's own quantizer with its default types."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bench.cache import Feed
from bench.workload import Model

DECODER_WIDTH = 2048
_DECODER_INNER_WIDTH = 5120
_DECODER_LAYERS = 4
_BLOCK = 32


def dynamic_int8(source: Model) -> Model:
    def write(path: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(source.build(), path)

    return Model(f"{source.name}_int8", write)


def static_int8(source: Model, calibration: Callable[[], Iterable[Feed]]) -> Model:
    def write(path: Path) -> None:
        from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

        feeds = iter(calibration())

        class Reader(CalibrationDataReader):
            def get_next(self) -> Feed | None:
                return next(feeds, None)

        quantize_static(
            source.build(), path, Reader(), per_channel=True, activation_type=QuantType.QUInt8
        )

    return Model(f"{source.name}_qdq", write)


def decoder(name: str, accuracy_level: int) -> Model:
    """Accuracy level 4 lets a runtime round activations to 8 bits; level 0 does not."""
    return Model(name, lambda path: _write_decoder(path, accuracy_level))


def _write_decoder(path: Path, accuracy_level: int) -> None:
    """The gated feed-forward blocks of a small language model: 80 MB of 4-bit weights."""
    import onnx
    from onnx import helper, numpy_helper

    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def constant(array: np.ndarray) -> str:
        weights.append(numpy_helper.from_array(array, f"weight{len(weights)}"))
        return weights[-1].name

    def apply(operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        name = f"{operator}{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], name, None, domain, **attributes))
        return name

    def project(x: str, k: int, n: int) -> str:
        nibbles = random.integers(1, 16, (2, n, k // _BLOCK, _BLOCK // 2), dtype=np.uint8)
        scales = random.uniform(0.1, 0.3, n * k // _BLOCK) / np.sqrt(k)
        operands = constant(nibbles[0] | nibbles[1] << 4), constant(scales.astype(np.float32))
        layout = {"K": k, "N": n, "bits": 4, "block_size": _BLOCK, "accuracy_level": accuracy_level}
        return apply("MatMulNBits", x, *operands, domain="com.microsoft", **layout)

    x = "input"
    for _ in range(_DECODER_LAYERS):
        scale = constant(random.uniform(0.9, 1.1, DECODER_WIDTH).astype(np.float32))
        normed = apply("LayerNormalization", x, scale)
        gate, up = (project(normed, DECODER_WIDTH, _DECODER_INNER_WIDTH) for _ in range(2))
        inner = apply("Mul", apply("Mul", gate, apply("Sigmoid", gate)), up)
        x = apply("Add", x, project(inner, _DECODER_INNER_WIDTH, DECODER_WIDTH))
    nodes[-1].output[0] = "output"

    shape: list[str | int] = ["batch", "length", DECODER_WIDTH]
    first, last = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name in ("input", "output")
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "decoder", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
