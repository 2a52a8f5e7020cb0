"""Building models."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

# The newest that ONNX Runtime loads, so that it can serve as an oracle.
IR_VERSION = 13
OPSET = 23
OTHER_OPSETS = {"ai.onnx.ml": 3, "com.microsoft": 1}


def node_model(
    op, inputs, *, outputs=1, opset=None, domain="", constants=(), dynamic=False, **attributes
):
    """Returns a model of one node named "subject", and its feeds.

    `inputs` has arrays, with None for one that is left out. Those whose positions are in
    `constants` become initializers. If `dynamic`, the others declare only their rank. `outputs` is
    a count, or a list of names with "" for one that is left out. `opset` is that of `domain`.
    Attributes that are None are left out, and arrays become tensors.
    """
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    fixed = {names[i]: arrays[names[i]] for i in constants if i < len(names) and names[i]}
    feeds = {name: array for name, array in arrays.items() if name not in fixed}
    if isinstance(outputs, int):
        outputs = [f"y{i}" for i in range(outputs)]
    attributes = {
        name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for name, value in attributes.items()
    }
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, name="subject", domain=domain, **attributes)],
        op,
        [_declare(name, array, dynamic) for name, array in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [numpy_helper.from_array(array, name) for name, array in fixed.items()],
    )
    opsets = {domain: OTHER_OPSETS.get(domain, 1), "": OPSET} | ({domain: opset} if opset else {})
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION), feeds


def text_model(text, /, opset=OPSET, **initializers):
    """Parses a graph in ONNX's text syntax, or a whole model if it starts with its `<header>`.

    Outputs need no type. The keyword arguments are added as initializers.
    """
    if not text.lstrip().startswith("<"):
        opsets = ", ".join(f'"{name}": {n}' for name, n in {"": opset, **OTHER_OPSETS}.items())
        text = f"<ir_version: {IR_VERSION}, opset_import: [{opsets}]> {text}"
    model = onnx.parser.parse_model(text)
    for name, value in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def _declare(name, array, dynamic):
    shape = [f"{name}_{axis}" for axis in range(array.ndim)] if dynamic else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
