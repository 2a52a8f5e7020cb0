"""Tiny models for the tests of the bindings and the command."""

from pathlib import Path

import onnx

ROOT = Path(__file__).resolve().parents[2]
DIGITS = ROOT / "examples" / "digits"

ARITHMETIC = """
arithmetic (float[batch, 2] a, float[batch, 2] b)
    => (float[batch, 2] sum, float[batch, 2] product) {
    sum = Add(a, b)
    product = Mul(a, b)
}
"""

SCALED = """
scaled (float[n] x) => (float[n] y) <float[1] scale = {2}> { y = Mul(x, scale) }
"""

COUNTER = """
counter (int64 trips) => (float total) <bool always = {1}, float start = {0}> {
    total = Loop(trips, always, start) <body = step (int64 i, bool go, float x)
        => (bool on, float y) {
        on = Identity(go)
        one = Constant<value_float = 1.0>()
        y = Add(x, one)
    }>
}
"""
"""Runs for as long as it is asked to."""

CLASSIFIER = """
classifier (float[n, 2] scores) => (seq(map(string, float)) chances) {
    chances = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(scores)
}
"""

VECTORIZER = """
vectorizer (map(string, float) counts) => (float[1, 2] row) {
    row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["cat", "dog"]>(counts)
}
"""


def identity(type_text: str) -> str:
    return f"identity ({type_text} x) => ({type_text} y) {{ y = Identity(x) }}"


def parse(graph: str) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "other": 1]>'
    return onnx.parser.parse_model(header + graph)


def serialize(graph: str) -> bytes:
    return parse(graph).SerializeToString()


def save(graph: str, path: Path) -> Path:
    path.write_bytes(serialize(graph))
    return path
