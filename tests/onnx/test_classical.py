"""The operators of ai.onnx.ml other than trees."""

import numpy as np
import pytest

from sardonyx import errors
from support import assert_close, check, check_node, run, run_node, run_onnxruntime, text_model

ML = "ai.onnx.ml"
NUMBERS = [np.float32, np.float64, np.int32, np.int64]


def check_ml(op, inputs, oracle=run_onnxruntime, **options):
    return check_node(op, inputs, oracle, domain=ML, dynamic=True, **options)


def floats(rng, count):
    return rng.normal(size=count).tolist()


def table(dtype, shape=(9, 4)):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def words(*items):
    return np.array(items, object)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("count", [1, 4])
def test_scaler_and_imputer(dtype, count):
    rng = np.random.default_rng(count)
    x = table(dtype)
    check_ml("Scaler", [x], offset=floats(rng, count), scale=floats(rng, count))
    fill = np.arange(10, 10 + count)
    if np.issubdtype(dtype, np.integer):
        attributes = {"imputed_value_int64s": fill.tolist(), "replaced_value_int64": 2}
        check_ml("Imputer", [x], expected=[np.where(x == 2, fill, x).astype(dtype)], **attributes)
        return
    x[::2, 1] = np.nan
    for replaced, missing in ((2.0, x == 2), (np.nan, np.isnan(x))):
        attributes = {
            "imputed_value_floats": (fill * 1.0).tolist(),
            "replaced_value_float": replaced,
        }
        check_ml("Imputer", [x], expected=[np.where(missing, fill, x).astype(dtype)], **attributes)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_normalizer_and_binarizer(dtype):
    x = table(dtype)
    x[2] = 0
    for norm in ("MAX", "L1", "L2"):
        check_ml("Normalizer", [x], norm=norm)
        check_ml("Normalizer", [x[0]], norm=norm)
    check_ml("Binarizer", [x], expected=[(x > -0.5).astype(dtype)], threshold=-0.5)


def test_selecting_and_joining_features():
    for x in (table("f"), table("f")[0], table("q", (2, 3, 4)), words(["a", "b", "c", "d"])):
        check_ml("ArrayFeatureExtractor", [x, np.array([[3, 0], [1, 1]])])
    parts = [table("d", (3, 4)), table("d", (3, 1)), table("d", (3, 2))]
    check_ml("FeatureVectorizer", parts, inputdimensions=[2, 3, 2])


@pytest.mark.parametrize("count", [3, 200])
def test_one_hot_encoder(count):
    for dtype in (np.float32, np.float64, np.int64):
        check_ml("OneHotEncoder", [table(dtype)], cats_int64s=list(range(count - 2, -2, -1)))
    names = [f"n{i}" for i in range(count)]
    check_ml("OneHotEncoder", [words("n2", "", "n0")], cats_strings=names)
    with pytest.raises(errors.Fail, match="'x' is not a known category"):
        run_node("OneHotEncoder", [words("n1", "x")], domain=ML, cats_strings=names, zeros=0)


KINDS = {
    "strings": words("a", "", "ccc", "d", "é"),
    "int64s": np.array([5, -1, 2**62, 2**62 + 1, 0]),
    "floats": np.array([0.5, np.nan, -3, 1e30, 0], "f"),
}


@pytest.mark.parametrize("keys", KINDS)
@pytest.mark.parametrize("values", KINDS)
def test_label_encoder(keys, values):
    attributes = {
        f"keys_{keys}": KINDS[keys][:3].tolist(),
        f"values_{values}": KINDS[values][2:].tolist(),
    }
    check_ml("LabelEncoder", [KINDS[keys][[[4, 0, 1], [2, 3, 1]]]], opset=4, **attributes)


def test_label_encoder_takes_the_last_key_and_both_zeros():
    check_ml(
        "LabelEncoder",
        [np.array([-0.0, 1, 2])],
        expected=[np.array([7, 9, -5], np.int16)],
        opset=4,
        keys_tensor=np.array([0.0, 1, 1]),
        values_tensor=np.array([7, 8, 9], np.int16),
        default_tensor=np.array([-5], np.int16),
    )


@pytest.mark.parametrize("x", [words("b", "z", "a"), np.array([1, 7, 0, -1])])
def test_mapping_both_ways(x):
    defaults = {"default_string": "?", "default_int64": -9}
    check_ml("LabelEncoder", [x], opset=1, classes_strings=["a", "b"], **defaults)
    check_ml("CategoryMapper", [x], cats_strings=["a", "b"], cats_int64s=[7, 1], **defaults)


@pytest.mark.parametrize("keys", [[4, 2, 9, -1], ["d", "a", "", "b"]])
@pytest.mark.parametrize("shape", [(4,), (3, 4), (0, 4)])
def test_zip_map(keys, shape):
    x = table("f", shape)
    name = "classlabels_strings" if isinstance(keys[0], str) else "classlabels_int64s"
    expected = [dict(zip(keys, row, strict=True)) for row in np.atleast_2d(x)]
    check_ml("ZipMap", [x], expected=[expected], **{name: keys})


@pytest.mark.parametrize(
    ("types", "node", "entries", "expected"),
    [
        ("string, float", 'DictVectorizer <string_vocabulary = ["a", "c", "b"]>',
         {"b": 2.0, "a": 4.0, "z": 1.0}, np.array([[4, 0, 2]], "f")),
        ("int64, string", "DictVectorizer <int64_vocabulary = [3, 1]>", {1: "x"}, words(["", "x"])),
        ("int64, double", "DictVectorizer <int64_vocabulary = [3]>", {}, np.zeros((1, 1))),
        ("int64, float", "CastMap", {7: 1.5, -2: 3.0}, np.array([[3, 1.5]], "f")),
        ("int64, string", 'CastMap <cast_to = "TO_INT64", map_form = "SPARSE", max_map = 4>',
         {2: "12", 0: "-1", 9: "5"}, np.array([[-1, 0, 12, 0]])),
    ],
)  # fmt: skip
def test_maps(types, node, entries, expected):
    model = text_model(f"g (map({types}) x) => (y) {{ y = ai.onnx.ml.{node} (x) }}")
    assert_close(run(model, {"x": entries}), [expected])


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_linear_models(transform, dtype):
    rng = np.random.default_rng(1)
    model = {"coefficients": floats(rng, 12), "intercepts": floats(rng, 3)}
    model["post_transform"] = transform
    check_ml("LinearClassifier", [table(dtype)], outputs=2, classlabels_ints=[4, 2, 9], **model)
    if dtype == np.float32:
        check_ml("LinearRegressor", [table(dtype)], targets=3, **model)


def test_linear_classifier_with_one_score_for_two_classes():
    model = {"coefficients": [1.0, -2.0, 0.5, 0.1], "intercepts": [0.01], "outputs": 2}
    model |= {"classlabels_strings": ["no", "yes"], "post_transform": "LOGISTIC"}
    check_ml("LinearClassifier", [table("f")], **model)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("counts", [[3, 4], [2, 3, 1, 4]])
@pytest.mark.parametrize("probabilities", [False, True])
def test_support_vector_machines(kernel, counts, probabilities):
    rng = np.random.default_rng(len(counts))
    total, pairs = sum(counts), len(counts) * (len(counts) - 1) // 2
    x = [rng.normal(size=(11, 4)).astype("f")]
    shared = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "atol": 1e-4}
    shared["support_vectors"] = floats(rng, total * 4)
    check_ml(
        "SVMClassifier",
        x,
        outputs=2,
        classlabels_ints=list(range(5, 5 + len(counts))),
        vectors_per_class=counts,
        coefficients=floats(rng, total * (len(counts) - 1)),
        rho=floats(rng, pairs),
        prob_a=floats(rng, pairs) if probabilities else None,
        prob_b=floats(rng, pairs) if probabilities else None,
        **shared,
    )
    regressor = {"n_supports": total, "coefficients": floats(rng, total), "rho": [0.1]}
    check_ml("SVMRegressor", x, one_class=int(probabilities), **regressor, **shared)


def test_support_vector_machines_without_vectors():
    rng = np.random.default_rng(2)
    shared = {"rho": [0.1], "kernel_params": [0.0, 0.0, 0.0]}
    check_ml("SVMRegressor", [table("f")], coefficients=floats(rng, 4), **shared)
    classes = {"classlabels_strings": list("abc"), "coefficients": floats(rng, 12)}
    labels, scores = run_node(
        "SVMClassifier", [table("f")], domain=ML, outputs=2, **classes, **shared
    )
    expected = table("f") @ np.reshape(classes["coefficients"], (3, 4)).T + 0.1
    assert_close([labels, scores], [words(*"abc")[expected.argmax(1)], expected.astype("f")])


@pytest.mark.parametrize("spread", [1, 1000])
def test_radial_kernel_far_from_the_origin(spread):
    rng = np.random.default_rng(3)
    vectors = (5000 + spread * rng.normal(size=(6, 3))).astype("f")
    x = (vectors + rng.normal(size=(6, 3)) / 4).astype("f")
    expected = np.exp(-0.5 * np.square(x[:, None] - vectors).sum(2)).sum(1, keepdims=True)
    model = {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 0.0], "n_supports": 6, "rho": [0.0]}
    model |= {"support_vectors": vectors.ravel().tolist(), "coefficients": [1.0] * 6}
    check_ml("SVMRegressor", [x], expected=[expected], **model)


def test_features_that_do_not_broadcast():
    model = text_model("g (float[N,F] x) => (y) { y = ai.onnx.ml.Scaler <scale = [1.0, 2.0]> (x) }")
    check(model, {"x": np.ones((1, 2), "f")}, expected=[np.array([[1, 2]], "f")])
    with pytest.raises(errors.Fail, match="too few features"):
        run(model, {"x": np.ones((3, 1), "f")})


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("Normalizer", {"norm": "L3"}, "L3"),
        ("ZipMap", {"classlabels_int64s": [1]}, "each of the 1 keys"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys, but 2 values"),
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "keys are of type int64"),
        ("LinearRegressor", {"coefficients": [1.0] * 7, "targets": 2}, "do not make 2 rows"),
        ("LinearRegressor", {"coefficients": [1.0] * 3}, "cannot multiply"),
        ("SVMClassifier", {"classlabels_ints": [1, 2], "vectors_per_class": [1]}, "do not fit"),
    ],
)
def test_bad_attributes(op, attributes, message):
    with pytest.raises(errors.Fail, match=f"subject.*{message}"):
        run_node(op, [table("f")], domain=ML, dynamic=True, **attributes)
