"""Every operator of `onnx.defs`, at each of its versions and with each dtype that it allows.

The backend cases mostly use the newest version and float32, so they are carried over to the rest.
"""

import collections
import functools
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, defs, helper

from support import assert_close, node_model, run
from support.backend_cases import EXCEPTIONS, load_cases

VERSIONS = collections.defaultdict(list)
for _schema in defs.get_all_schemas_with_history():
    if _schema.name != "ImageDecoder":
        VERSIONS[_schema.name].append(_schema)
DTYPES = {
    f"tensor({name.lower()})": helper.tensor_dtype_to_np_dtype(number)
    for name, number in TensorProto.DataType.items()
    if name != "UNDEFINED"
}


def test_every_operator_is_listed():
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    assert [name for name in VERSIONS if f"- {name}\n" not in page] == []


Call = collections.namedtuple("Call", "name inputs attributes outputs expected opset")


@functools.cache
def calls():
    """The cases that are one node on tensors, by operator."""
    found = collections.defaultdict(list)
    for name, pickled in load_cases().items():
        if name in EXCEPTIONS or "_expanded" in name:
            continue
        case = pickle.loads(pickled)
        graph, (inputs, expected) = case.model.graph, case.data_sets[0]
        node = graph.node[0]
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if (
            len(graph.node) == 1
            and all(isinstance(value, np.ndarray) for value in inputs + expected)
            and not any(
                isinstance(value, onnx.GraphProto) or value == [] for value in attributes.values()
            )
            and not graph.initializer
        ):
            feeds = dict(zip((info.name for info in graph.input), inputs, strict=True))
            opset = next(
                entry.version for entry in case.model.opset_import if entry.domain == node.domain
            )
            outputs = [output and f"y{i}" for i, output in enumerate(node.output)]
            found[node.op_type].append(
                Call(name, list(map(feeds.get, node.input)), attributes, outputs, expected, opset)
            )
    return found


def run_call(schema, call):
    options = {"outputs": call.outputs, "opset": call.opset, "domain": schema.domain}
    return run(*node_model(schema.name, call.inputs, **options, **call.attributes))


def formal(parameters, index):
    """The last parameter may be variadic."""
    return parameters[min(index, len(parameters) - 1)]


def allows(parameter, array):
    return any(DTYPES.get(name) == array.dtype for name in parameter.types)


def at_version(call, own, other):
    """The same call in another version of its operator, or None if that cannot say it."""
    named = [
        (formal(own.inputs, i).name, value)
        for i, value in enumerate(call.inputs)
        if value is not None
    ]
    attributes, inputs = dict(call.attributes), []
    if [p.name for p in own.inputs[: len(call.inputs)]] == [
        p.name for p in other.inputs[: len(call.inputs)]
    ] or (len(own.inputs) == len(other.inputs)):
        inputs = call.inputs
    else:  # Many inputs began as attributes.
        inputs = [named.pop(0)[1]]
        for parameter in other.inputs[1:]:
            inputs.append(dict(named).get(parameter.name))
            named = [entry for entry in named if entry[0] != parameter.name]
        for name, value in named:
            name = {"K": "k", "constant_value": "value"}.get(name, name)
            if name not in other.attributes or value.size == 0:
                return None
            kind = other.attributes[name].type.name
            items = value.ravel().astype(np.float64 if "FLOAT" in kind else np.int64).tolist()
            attributes[name] = items if kind.endswith("S") else items[0]
    required = {name for name, attribute in other.attributes.items() if attribute.required}
    fits = (
        required <= attributes.keys() <= other.attributes.keys()
        and all(
            helper.make_attribute(k, v).type == int(other.attributes[k].type)
            for k, v in attributes.items()
        )
        and other.min_input <= len(inputs) <= other.max_input
        and all(value is not None for value in inputs[: other.min_input])
        and len(call.outputs) <= other.max_output
        and all(
            value is None or allows(formal(other.inputs, i), value)
            for i, value in enumerate(inputs)
        )
    )
    return (
        call._replace(inputs=inputs, attributes=attributes, opset=other.since_version)
        if fits
        else None
    )


# The meaning changed at these versions, so a case on one side says nothing of the other.
REDEFINED = {
    "Gemm": 29,
    "HammingWindow": 29,
    "Hardmax": 13,
    "LogSoftmax": 13,
    "PRelu": 7,
    "Resize": 11,
    "Softmax": 13,
}


@pytest.mark.parametrize("op", [op for op, schemas in VERSIONS.items() if len(schemas) > 1])
def test_other_versions(op):
    for call in calls()[op]:
        own = defs.get_schema(op, call.opset, VERSIONS[op][0].domain)
        for other in VERSIONS[op]:
            versions = own.since_version, other.since_version
            if other.deprecated or min(versions) < REDEFINED.get(op, 0) <= max(versions):
                continue
            if moved := at_version(call, own, other):
                assert_close(
                    run_call(other, moved),
                    call.expected,
                    1e-2,
                    1e-4,
                    f"{call.name} at opset {moved.opset}",
                )


def convert(array, dtype):
    """Strings stand for numbers, and the empty one, which operators fill with, for zero."""
    if np.dtype(dtype).kind == "O":
        return np.array(
            [str(n) if n else "" for n in array.astype(np.float32).flat], object
        ).reshape(array.shape)
    if array.dtype.kind == "O":
        return (
            np.array([float(text or 0) for text in array.flat]).reshape(array.shape).astype(dtype)
        )
    return array.real.astype(np.float64).astype(dtype)


def is_whole(dtype):
    return "int" in dtype.name or dtype.kind == "b"


def bound_to(parameter, schema, call):
    """The positions of the inputs whose type is this parameter."""
    given = [i for i, value in enumerate(call.inputs) if value is not None]
    return [i for i in given if formal(schema.inputs, i).type_str == parameter]


def plainest(parameter, schema):
    """The case that carries over best, or None."""

    def oddity(call):
        dtype = call.inputs[bound_to(parameter, schema, call)[0]].dtype
        computes = "reduction" in call.attributes or call.attributes.get("mode") in (
            b"linear",
            b"cubic",
        )
        return dtype != np.float32, -dtype.itemsize, computes, "INT" in call.name, len(call.name)

    numeric = [
        call
        for call in calls()[schema.name]
        if any(call.inputs[i].dtype.kind != "O" for i in bound_to(parameter, schema, call))
    ]
    return min(numeric, key=oddity, default=None)


# Their results depend on the width or the range of the dtype. They have tests of their own.
BOUND_TO_DTYPE = {
    "BitCast",
    "BitwiseNot",
    "Unpack",
    "QuantizeLinear",
    "DequantizeLinear",
    "QLinearConv",
    "QLinearMatMul",
}

INCOMPARABLE = {
    ("CastLike", "T2", "float8_e8m0fnu"): "that cast rounds up, and `convert` to the nearest",
    ("Col2Im", "T", "object"): "the schema allows strings, but they have no sum",
    ("Col2Im", "T", "complex64"): "there is no arithmetic on complex numbers",
    ("Col2Im", "T", "complex128"): "there is no arithmetic on complex numbers",
    ("TfIdfVectorizer", "T", "object"): "the case's vocabulary holds integers",
}


@pytest.mark.parametrize("op", sorted(VERSIONS.keys() - BOUND_TO_DTYPE))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_other_dtypes(op):
    """On inputs rounded to a dtype, the operator gives what it does in the case's own dtype."""
    schema = max(VERSIONS[op], key=lambda schema: schema.since_version)
    for constraint in schema.type_constraints:
        parameter = constraint.type_param_str
        if not (call := plainest(parameter, schema)):
            continue
        call = call._replace(opset=call.opset if schema.deprecated else schema.since_version)
        for dtype in [DTYPES[name] for name in constraint.allowed_type_strs if name in DTYPES]:
            if (op, parameter, dtype.name) in INCOMPARABLE:
                continue
            inputs, rounded = list(call.inputs), list(call.inputs)
            for i in bound_to(parameter, schema, call):
                inputs[i] = convert(
                    abs(inputs[i]) if dtype.name.startswith("uint") else inputs[i], dtype
                )
                rounded[i] = convert(inputs[i], rounded[i].dtype)
            results = [run_call(schema, call._replace(inputs=given)) for given in (inputs, rounded)]
            for actual, expected in zip(*results, strict=True):
                assert_agrees(actual, expected, dtype, f"{call.name} with {parameter}={dtype}")


def assert_agrees(actual, expected, dtype, where):
    assert actual.shape == expected.shape, where
    assert actual.dtype in (dtype, expected.dtype), where
    if expected.dtype.kind == "O":
        return
    wide, rounded = (
        convert(expected, np.float64),
        convert(convert(expected, actual.dtype), np.float64),
    )
    # A fraction, or a number out of range, says nothing of what an integer operator gives.
    telling = rounded == wide if is_whole(actual.dtype) else np.isfinite(rounded)
    coarse = any(d.itemsize <= 2 and not is_whole(d) for d in (dtype, expected.dtype))
    tolerance = 2e-2 if coarse else 1e-4
    scale = np.abs(rounded[telling]).max(initial=0)
    np.testing.assert_allclose(
        convert(actual, np.float64)[telling], rounded[telling], 0, tolerance * scale, err_msg=where
    )
