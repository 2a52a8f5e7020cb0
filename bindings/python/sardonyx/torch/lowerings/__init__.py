"""The one table from ATen operators to ONNX's, filled by a module for each family."""

from sardonyx.torch.lowerings import elementwise, image, movement, norms, products, reductions
from sardonyx.torch.lowerings.table import DECOMPOSED, TABLE

__all__ = [
    "DECOMPOSED",
    "TABLE",
    "elementwise",
    "image",
    "movement",
    "norms",
    "products",
    "reductions",
]
