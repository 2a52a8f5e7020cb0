"""Tree ensembles and pipelines from scikit-learn, LightGBM and XGBoost."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.cache import Feed
from bench.recipes.common import FEEDS_PER_WORKLOAD, normal
from bench.recipes.samples import SENTENCES
from bench.workload import Model

_FEATURES = 30

rows = normal("input", 10_000, _FEATURES)


def _training_set() -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """A noisy, non-linear target, so that the trees grow to their full depth."""
    random = np.random.default_rng(1)
    features = random.standard_normal((20_000, _FEATURES), dtype=np.float32)
    hidden = np.tanh(features @ random.standard_normal((_FEATURES, 8)) / 3)
    return features, hidden.sum(axis=1) + 0.5 * random.standard_normal(len(features))


def _save_sklearn(path: Path, estimator: Any, example: Any, **options: Any) -> None:
    from skl2onnx import to_onnx

    path.write_bytes(to_onnx(estimator, example, name=path.stem, **options).SerializeToString())


def _input_type() -> list[tuple[str, Any]]:
    from skl2onnx.common.data_types import FloatTensorType

    return [("input", FloatTensorType([None, _FEATURES]))]


def _write_random_forest(path: Path) -> None:
    from sklearn.ensemble import RandomForestClassifier

    features, target = _training_set()
    forest = RandomForestClassifier(100, max_depth=12, random_state=0, n_jobs=-1)
    forest.fit(features[:10_000], (target[:10_000] > 0).astype(np.int64))
    _save_sklearn(path, forest, None, initial_types=_input_type(), options={"zipmap": False})


def _write_gradient_boosting(path: Path) -> None:
    from sklearn.ensemble import GradientBoostingRegressor

    booster = GradientBoostingRegressor(
        n_estimators=300, max_depth=6, max_features="sqrt", subsample=0.5, random_state=0
    )
    _save_sklearn(path, booster.fit(*_training_set()), None, initial_types=_input_type())


def _tumours_with_gaps() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The Wisconsin breast cancer table, with a tenth of its values missing."""
    from sklearn.datasets import load_breast_cancer

    features, labels = load_breast_cancer(return_X_y=True)
    features[np.random.default_rng(0).random(features.shape) < 0.1] = np.nan
    return features.astype(np.float32), labels


def tumours() -> Iterator[Feed]:
    for part in np.array_split(_tumours_with_gaps()[0], FEEDS_PER_WORKLOAD):
        yield {"input": part}


def _save_booster(path: Path, convert: Any, booster: Any) -> None:
    from onnxmltools.convert.common.data_types import FloatTensorType

    booster.fit(*_tumours_with_gaps())
    model = convert(booster, initial_types=[("input", FloatTensorType([None, _FEATURES]))])
    path.write_bytes(model.SerializeToString())


def _write_lightgbm(path: Path) -> None:
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm

    _save_booster(path, convert_lightgbm, LGBMClassifier(random_state=0, n_jobs=1, verbose=-1))


def _write_xgboost(path: Path) -> None:
    from onnxmltools import convert_xgboost
    from xgboost import XGBClassifier

    _save_booster(path, convert_xgboost, XGBClassifier(random_state=0, n_jobs=1))


def _write_text_pipeline(path: Path) -> None:
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    labels = ["question" if text.endswith("?") else "statement" for text in SENTENCES]
    words = TfidfVectorizer(ngram_range=(1, 2))
    pipeline = make_pipeline(words, LogisticRegression()).fit(SENTENCES, labels)
    types = [("text", StringTensorType([None, 1]))]
    _save_sklearn(path, pipeline, None, initial_types=types, options={id(words): {"locale": "C"}})


def sentences() -> Iterator[Feed]:
    for shift in range(FEEDS_PER_WORKLOAD):
        yield {"text": np.roll(np.array(SENTENCES), shift)[:, None]}


def _patients() -> tuple[Any, NDArray[np.int64]]:
    """The diabetes table, with two columns as words and some measurements missing."""
    from sklearn.datasets import load_diabetes

    table, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    table = table[["age", "sex", "bmi", "bp", "s5"]].astype(np.float32)
    table["sex"] = np.where(table["sex"] == 1, "first", "second").astype(object)
    table["age"] = [f"{int(age) // 10 * 10}s" for age in table["age"]]
    table.loc[::7, "bp"] = np.nan
    return table, np.digitize(progression, [100, 200])


def _write_column_pipeline(path: Path) -> None:
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    words, numbers = ["age", "sex"], ["bmi", "bp", "s5"]
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), words),
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
    )
    forest = RandomForestClassifier(50, max_depth=6, random_state=0)
    types = [(name, StringTensorType([None, 1])) for name in words]
    types += [(name, FloatTensorType([None, 1])) for name in numbers]
    _save_sklearn(path, make_pipeline(columns, forest).fit(*_patients()), None, initial_types=types)


def patients() -> Iterator[Feed]:
    table, _ = _patients()
    for part in range(FEEDS_PER_WORKLOAD):
        yield {name: table[[name]].to_numpy()[part::FEEDS_PER_WORKLOAD] for name in table}


RANDOM_FOREST = Model("random_forest", _write_random_forest)
GRADIENT_BOOSTING = Model("gradient_boosting", _write_gradient_boosting)
LIGHTGBM = Model("lightgbm", _write_lightgbm)
XGBOOST = Model("xgboost", _write_xgboost)
TEXT_PIPELINE = Model("sklearn_text", _write_text_pipeline)
COLUMN_PIPELINE = Model("sklearn_columns", _write_column_pipeline)
