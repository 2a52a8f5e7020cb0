"""Model-local functions."""

import numpy as np
import pytest

from sardonyx import errors
from support import check, run, session, text_model

X = np.array([[-2, -1], [1, 3]], np.float32)


def with_functions(nodes, *functions, opset=18, outputs="y"):
    header = f'<domain: "f", opset_import: ["": {opset}, "f": 1]>'
    return text_model(
        f"""<ir_version: 10, opset_import: ["": 18, "f": 1]>
        g (float[2,2] x) => ({outputs}) {{ {nodes} }}
        {" ".join(f if f.startswith("<") else f"{header} {f}" for f in functions)}"""
    )


def leaky(slope):
    return np.where(X > 0, X, slope * X).astype(np.float32)


def test_references_pass_through_calls_and_take_defaults():
    model = with_functions(
        "y = f.Outer<k=0.5>(x) z = f.Outer(x) w = f.Bare(x)",
        "Outer <k> (a) => (b) { b = f.Inner<slope: float = @k>(a) }",
        "Inner <slope: float = 2.0> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }",
        "Bare <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }",
        outputs="y, z, w",
    )
    check(model, {"x": X}, expected=[leaky(0.5), leaky(2), leaky(0.01)])


def test_names_stay_apart_and_reach_into_subgraphs():
    model = with_functions(
        "t = f.Twice<k=3.0>(x) y = f.Twice<k=2.0>(t)",
        """Twice <k> (t) => (x) {
            n = Constant<value_int=2>()
            x = Loop(n, "", t) <body = b (int64 i, bool c, t) => (c, y) {
                factor = Constant<value_float: float = @k>()
                y = Mul(t, factor)
            }>
        }""",
    )
    check(model, {"x": X}, expected=[36 * X])


def test_inputs_and_outputs_may_be_left_out():
    model = with_functions(
        'one = Constant<value_float=1.0>() y = f.Limit(x, "", one) z, w = f.Limit(x, one)',
        "Limit (a, low, high) => (b, a) { b = Clip(a, low, high) }",
        outputs="y, z, w",
    )
    check(model, {"x": X}, expected=[X.clip(max=1), X.clip(min=1), X])


def test_overloads():
    overload = '<domain: "f", overload: "%s", opset_import: ["": 18]> Pick (a) => (b) { b = %s(a) }'
    model = with_functions(
        "t = f.Pick:size(x) y = f.Pick:flip(t)",
        overload % ("flip", "Neg"),
        overload % ("size", "Abs"),
    )
    check(model, {"x": X}, expected=[-abs(X)])


def test_a_function_has_its_own_opset():
    model = with_functions(
        "y = f.Old(x)", "Old (a) => (b) { b = Unsqueeze<axes=[0]>(a) }", opset=11
    )
    check(model, {"x": X}, expected=[X[None]])


def test_errors_name_the_call():
    model = with_functions(
        "[outer] y = f.Bad(x)",
        "Bad (a) => (b) { i = Constant<value_int=5>() [inner] b = Gather(a, i) }",
    )
    with pytest.raises(errors.InvalidArgument, match="outer/inner"):
        run(model, {"x": X})


def test_recursion_is_refused():
    model = with_functions(
        "y = f.A(x)", "A (a) => (b) { b = f.B(a) }", "B (a) => (b) { b = f.A(a) }"
    )
    with pytest.raises(errors.InvalidGraph, match="recursive"):
        session(model)


def test_expansion_is_bounded():
    levels = [f"F{i} (a) => (b) {{ t = f.F{i + 1}(a) b = f.F{i + 1}(t) }}" for i in range(60)]
    with pytest.raises(errors.InvalidGraph, match="expand"):
        session(with_functions("y = f.F0(x)", *levels, "F60 (a) => (b) { b = Neg(a) }"))
