"""Classical models and text."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.sweep.case import Case, indices, tensor

FEATURES = 30
ml = functools.partial(Case, domain="ai.onnx.ml")


def _numbers(count: int) -> list[float]:
    return [float(value) for value in np.random.default_rng(count).uniform(0.1, 1, count)]


def _forest(trees: int, depth: int) -> dict[str, Any]:
    """The attributes of complete trees, whose node i has the children 2i + 1 and 2i + 2."""
    branches = 2**depth - 1
    nodes = [(tree, i) for tree in range(trees) for i in range(2 * branches + 1)]
    leaves = [(tree, i) for tree, i in nodes if i >= branches]
    return {
        "n_targets": 1,
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [i for _, i in nodes],
        "nodes_featureids": [(7 * tree + i) % FEATURES for tree, i in nodes],
        "nodes_values": _numbers(len(nodes)),
        "nodes_modes": ["BRANCH_LEQ" if i < branches else "LEAF" for _, i in nodes],
        "nodes_truenodeids": [2 * i + 1 if i < branches else 0 for _, i in nodes],
        "nodes_falsenodeids": [2 * i + 2 if i < branches else 0 for _, i in nodes],
        "target_treeids": [tree for tree, _ in leaves],
        "target_nodeids": [i for _, i in leaves],
        "target_ids": [0] * len(leaves),
        "target_weights": _numbers(len(leaves)),
    }


def classical() -> Iterator[Case]:
    row = _numbers(FEATURES)
    forest = _forest(50, 5)
    for rows in 1, 2000:
        x = tensor(rows, FEATURES, low=0, high=1)
        yield ml("TreeEnsembleRegressor", x, **forest)
        yield ml("LinearRegressor", x, coefficients=row, intercepts=[1.0])
        yield ml(
            "LinearClassifier",
            x,
            coefficients=_numbers(3 * FEATURES),
            intercepts=_numbers(3),
            classlabels_ints=[0, 1, 2],
            post_transform="SOFTMAX",
            outputs=2,
        )
        yield ml(
            "SVMRegressor",
            x,
            kernel_type="RBF",
            n_supports=100,
            kernel_params=[0.1, 0.0, 3.0],
            support_vectors=_numbers(100 * FEATURES),
            coefficients=_numbers(100),
            rho=[0.5],
        )
        yield ml("Scaler", x, offset=row, scale=row)
        yield ml("Normalizer", x, norm="L2")
        yield ml("Binarizer", x, threshold=0.5)
        yield ml("Imputer", x, imputed_value_floats=row, replaced_value_float=float("nan"))
        yield ml("ArrayFeatureExtractor", x, [1, 5, 9])
        yield ml("OneHotEncoder", indices(rows, 1, below=20), cats_int64s=list(range(20)))
        yield ml("ZipMap", tensor(rows, 3), classlabels_int64s=[0, 1, 2])
        yield ml(
            "LabelEncoder",
            indices(rows, below=99),
            keys_int64s=list(range(99)),
            values_floats=_numbers(99),
        )


def text() -> Iterator[Case]:
    words = tensor(1000, dtype="str", low=0, high=200)
    vocabulary = [str(i) for i in range(200)]
    yield ml("LabelEncoder", words, keys_strings=vocabulary, values_int64s=list(range(200)))
    yield from (Case(op, words, words) for op in ("Equal", "StringConcat"))
    yield Case("StringSplit", words, delimiter="1", outputs=2)
    yield Case("RegexFullMatch", words, pattern="1[0-9]+")
    yield Case("StringNormalizer", words, stopwords=["1", "2"], is_case_sensitive=1, locale="C")
    yield Case(
        "TfIdfVectorizer",
        words,
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=list(range(200)),
        pool_strings=vocabulary,
    )


FAMILIES = {family.__name__: family for family in (classical, text)}
