"""MatMul, Gemm and Einsum against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest

from support import (
    assert_close,
    check,
    check_node,
    node_model,
    optimized_ops,
    run,
    run_node,
    run_onnxruntime,
    text_model,
)

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def product(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("transpose_a", [0, 1])
@pytest.mark.parametrize("transpose_b", [0, 1])
def test_gemm_of_awkward_sizes(constant, transpose_a, transpose_b):
    sizes = [(rows, int(rng.integers(1, 150)), int(rng.integers(0, 70))) for rows in range(1, 15)]
    sizes += [(1, 777, 300), (2, 200, 40), (9, 1, 50), (5, 3, 0), (200, 210, 1100), (3, 70, 5000)]
    for rows, columns, depth in sizes:
        a, b, c = normal(rows, depth), normal(depth, columns), normal(columns)
        check_node(
            "Gemm",
            [a.T.copy() if transpose_a else a, b.T.copy() if transpose_b else b, c],
            transA=transpose_a,
            transB=transpose_b,
            constants=[1] if constant else [],
            expected=[product(a, b) + c],
            atol=1e-6 * (depth + 1),
            threads=2,
        )


@pytest.mark.parametrize("shape", [(3, 60_000), (60_000, 3)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_weights_that_are_packed_in_many_pieces(shape, transposed):
    b = rng.integers(-3, 4, shape).astype(np.float32)
    a = rng.integers(-3, 4, (2, shape[transposed])).astype(np.float32)
    check_node(
        "Gemm", [a, b], transB=transposed, constants=[1], expected=[a @ (b.T if transposed else b)]
    )


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 1, 7, 5), (3, 5, 19)),
        ((4, 5), (2, 3, 5, 6)),
        ((2, 3, 4, 5), (1, 1, 5, 6)),
        ((2, 1, 200, 35), (3, 35, 19)),
        ((500, 2, 3), (500, 3, 2)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((5,), (5,)),
        ((0, 3, 4), (4, 2)),
        ((2, 3, 0), (2, 0, 4)),
    ],
)
def test_matmul_broadcasts(left, right, constant):
    a, b = normal(*left), normal(*right)
    check_node(
        "MatMul",
        [a, b],
        constants=[1] if constant else [],
        dynamic=True,
        expected=[product(a, b)],
        threads=2,
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integers_are_exact_and_wrap(dtype):
    a, b = (
        rng.integers(0, np.iinfo(dtype).max, shape, dtype) for shape in [(2, 9, 200), (200, 21)]
    )
    check_node("MatMul", [a, b], expected=[a @ b])
    check_node("Gemm", [a[0].T.copy(), b.T.copy()], transA=1, transB=1, expected=[a[0] @ b])


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rows", [1, 2, 5, 40])
def test_other_floats(dtype, rows):
    a, b = normal(rows, 230).astype(dtype), normal(230, 77).astype(dtype)
    check_node("MatMul", [a, b], constants=[1], expected=[product(a, b)])
    check_node("Gemm", [a, b.T.copy()], transB=1, constants=[1], expected=[product(a, b)])


@pytest.mark.parametrize(
    "tail",
    [
        "s = Add(p, bias) t = Add(full, s) y = Relu(t)",
        "s = Add(p, full) t = Add(s, bias) y = Tanh(t)",
        "s = Add(p, bias) t = Sigmoid(s) y = Mul(s, t)",
        "s = Relu(p) t = Add(s, column) y = Mul(t, full)",
        "s = Add(p, p) y = Add(s, bias)",
        "s = Add(p, bias) y = Greater(s, full)",
        "s = Add(p, bias) y = Add(s, per_position)",
        "s = Add(p, bias) y = Add(s, larger)",
    ],
)
def test_epilogues(tail):
    model = text_model(
        f"""g (float[2,50,30] x, float[2,50,205] full, float[?,?,?,?] larger) => (y) {{
            p = MatMul(x, w) {tail} }}""",
        w=normal(30, 205),
        bias=normal(205),
        column=normal(2, 50, 1),
        per_position=normal(50, 205),
    )
    x = normal(2, 50, 30)
    x[1, 3, 4] = np.nan
    check(model, {"x": x, "full": normal(2, 50, 205), "larger": normal(3, 1, 1, 1)}, threads=2)
    assert "larger" in tail or optimized_ops(model) == ["MatMul"]


@pytest.mark.parametrize("rows", [1, 16, 130])
def test_threads_do_not_change_a_bit(rows):
    model, feeds = node_model("MatMul", [normal(rows, 1500), normal(1500, 300)], constants=[1])
    assert_close(run(model, feeds, threads=2), run(model, feeds), 0, 0)


def test_one_weight_in_several_products():
    model = text_model(
        """g (float[3,40] x) => (y) {
            p = MatMul(x, w) q = Gemm<transB=1>(p, w) y = MatMul(q, w) }""",
        w=normal(40, 40) / 6,
    )
    check(model, {"x": normal(3, 40)}, threads=2)


def test_denormals_survive_outside_the_product():
    model = text_model("g (float[1,1] x) => (p, y) { p = MatMul(x, x) y = Add(x, x) }")
    tiny = np.full((1, 1), 1e-40, np.float32)
    assert run(model, {"x": tiny})[1] == tiny + tiny != 0


def test_sizes_that_disagree_are_named():
    with pytest.raises(Exception, match=r"subject.*cannot multiply"):
        run_node("MatMul", [normal(2, 3), normal(4, 2)], dynamic=True)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_matmul(constant, transposed):
    x, weights, groups = normal(70, 20), normal(3, 20, 300), rng.integers(0, 3, (70, 3))
    expected = [np.einsum("mk,mskn->msn", x, weights[groups])]
    inputs = [x, weights.transpose(0, 2, 1).copy() if transposed else weights, groups]
    options = {"opset": 29, "transB": transposed, "constants": [1] if constant else []}
    check_node("GroupedMatMul", inputs, expected=expected, threads=2, **options)
    groups[5, 1] = 3
    with pytest.raises(Exception, match="group index 3"):
        run_node("GroupedMatMul", inputs, **options)


def test_fused_products():
    options = {"domain": "com.microsoft", "oracle": run_onnxruntime}
    check_node(
        "FusedMatMul",
        [normal(4, 2, 3), normal(2, 5, 3)],
        alpha=0.5,
        transBatchA=1,
        transB=1,
        **options,
    )
    check_node(
        "FusedMatMul",
        [normal(3, 2, 4), normal(3, 2, 5)],
        transA=1,
        transBatchA=1,
        transBatchB=1,
        **options,
    )
    operands = [normal(4, 3), normal(3, 5), normal(5)]
    check_node(
        "FusedGemm", operands, activation="LeakyRelu", activation_alpha=0.3, beta=2.0, **options
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("abcd,dcef->fbea", [(2, 3, 4, 5), (5, 4, 2, 3)]),
        ("ij,kl,jk", [(2, 3), (4, 5), (3, 4)]),
        ("iji,jj->i", [(3, 2, 3), (2, 2)]),
        ("iii", [(3, 3, 3)]),
        ("...a,...aB", [(2, 1, 3), (4, 3, 5)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("ab,cd->cad", [(2, 3), (4, 5)]),
        ("ijk,jk->i", [(2, 1, 3), (4, 1)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes, dynamic):
    operands = [normal(*shape) for shape in shapes]
    check_node(
        "Einsum",
        operands,
        equation=equation,
        dynamic=dynamic,
        expected=[np.einsum(equation, *operands)],
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_einsum_of_integers(dtype):
    a, b = (rng.integers(0, 127, shape).astype(dtype) for shape in [(3, 40, 2), (40, 5)])
    check_node("Einsum", [a, b], equation="ijl,jk->ik", expected=[np.einsum("ijl,jk->ik", a, b)])


@pytest.mark.parametrize("equation", ["i,j", "ijk", "ij->k", "ij->ii", "i.j", "ii", "......"])
def test_bad_equations_are_refused(equation):
    with pytest.raises(Exception, match="subject"):
        run_node("Einsum", [normal(2, 3)], equation=equation)
