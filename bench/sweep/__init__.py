"""Times single operators beside ONNX Runtime: `python -m bench.sweep`.

Each module lists the cases of some families, in small, large and awkward sizes.
"""
