"""Tree ensembles, against a plain walk through the same trees and against ONNX Runtime."""

import operator
from dataclasses import dataclass, field

import numpy as np
import pytest

from sardonyx import errors
from support import check, check_node, node_model, run, run_node, run_onnxruntime, session

ML = "ai.onnx.ml"
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
COMPARE = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne, np.isin]
SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, 1e-45, np.nan])


@dataclass
class Forest:
    """Lists by node. A negative child is the complement of a leaf."""

    roots: list = field(default_factory=list)
    features: list = field(default_factory=list)
    modes: list = field(default_factory=list)
    values: list = field(default_factory=list)
    missing: list = field(default_factory=list)
    children: list = field(default_factory=list)
    leaves: int = 0

    def leaves_of(self, x):
        """The leaf that each row reaches, as [tree, row]."""
        reached = np.empty((len(self.roots), len(x)), int)
        pending = [(tree, root, np.arange(len(x))) for tree, root in enumerate(self.roots)]
        while pending:
            tree, node, rows = pending.pop()
            if node < 0:
                reached[tree, rows] = ~node
            elif len(rows):
                column = x[rows, self.features[node]].astype(np.float64)
                holds = COMPARE[self.modes[node]](column, self.values[node])
                holds = np.where(np.isnan(column), self.missing[node] == 1, holds)
                if_true, if_false = self.children[node]
                pending += [(tree, if_true, rows[holds]), (tree, if_false, rows[~holds])]
        return reached

    def attributes(self, dtype):
        """Those of TreeEnsemble, but for the leaves'."""
        children = np.array(self.children)
        places = np.where(children < 0, ~children, children)
        sets = [[*v, np.nan] for m, v in zip(self.modes, self.values, strict=True) if m == 6]
        return {
            "tree_roots": self.roots,
            "nodes_featureids": self.features,
            "nodes_modes": np.array(self.modes, np.uint8),
            "nodes_splits": np.array([0 if np.ndim(v) else v for v in self.values], dtype),
            "nodes_missing_value_tracks_true": self.missing,
            "nodes_truenodeids": places[:, 0].tolist(),
            "nodes_falsenodeids": places[:, 1].tolist(),
            "nodes_trueleafs": (children[:, 0] < 0).astype(int).tolist(),
            "nodes_falseleafs": (children[:, 1] < 0).astype(int).tolist(),
            "membership_values": np.concatenate(sets).astype(dtype) if sets else None,
        }

    def old_attributes(self, prefix, weights, shuffle=None):
        """Those of the old operators. `weights` is [leaf, target], with NaN for no vote."""
        nodes, votes = [], []
        for tree, root in enumerate(self.roots):
            queue, rows = [root], []
            for i, node in enumerate(queue):
                if node < 0:
                    rows.append((tree, i, 0, "LEAF", 0.0, 0, 0, 0))
                    votes += [(tree, i, t, w) for t, w in enumerate(weights[~node]) if w == w]
                    continue
                test = self.features[node], "BRANCH_" + MODES[self.modes[node]], self.values[node]
                rows.append((tree, i, *test, self.missing[node], len(queue), len(queue) + 1))
                queue += self.children[node]
            order = shuffle.permutation(len(rows) - 1) + 1 if shuffle else range(1, len(rows))
            nodes += [rows[0], *(rows[i] for i in order)]
        names = "treeids nodeids featureids modes values missing_value_tracks_true truenodeids"
        names = [f"nodes_{name}" for name in [*names.split(), "falsenodeids"]]
        names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
        return dict(zip(names, map(list, columns), strict=True))


def grow(rng, trees, branches, values, *, features=5, depth=99, modes=4, lopsided=False):
    """Splits leaves at random, or mostly the newest one. Thresholds come from `values`."""
    forest = Forest()
    for _ in range(trees):
        forest.roots.append(len(forest.modes))
        places = [([0], 0, 0)]
        for _ in range(branches):
            open_places = [p for p in places[-3 if lopsided else -40 :] if p[2] < depth]
            if not open_places:
                break
            parent, side, level = place = open_places[rng.integers(len(open_places))]
            places = [p for p in places if p is not place]
            parent[side] = len(forest.modes)
            mode = int(rng.integers(modes))
            picks = values[rng.integers(len(values), size=rng.integers(6) if mode == 6 else None)]
            forest.modes.append(mode)
            forest.values.append(picks[~np.isnan(picks)] if mode == 6 else float(picks))
            forest.features.append(int(rng.integers(features)))
            forest.missing.append(int(rng.integers(2)))
            forest.children.append([0, 0])
            places += [(forest.children[-1], side, level + 1) for side in (0, 1)]
        for parent, side, _ in places:
            parent[side] = ~forest.leaves
            forest.leaves += 1
    return forest


def numbers(rng, count, dtype=np.float32):
    """With their neighbours, so that rows fall on, just below and just above thresholds."""
    values = rng.normal(size=count).astype(dtype)
    return np.concatenate([values, np.nextafter(values, dtype(9)), SPECIAL.astype(dtype)])


def ensemble(forest, x, weights, targets, **attributes):
    return node_model(
        "TreeEnsemble",
        [x],
        domain=ML,
        opset=5,
        dynamic=True,
        n_targets=int(max(targets)) + 1,
        leaf_weights=weights,
        leaf_targetids=targets.tolist(),
        **forest.attributes(x.dtype) | attributes,
    )


def combine(reached, weights, targets, aggregate="SUM"):
    ufunc = {"MIN": np.fmin, "MAX": np.fmax}.get(aggregate, np.add)
    shape = reached.shape[1], max(targets) + 1
    result = np.full(shape, 0 if ufunc is np.add else np.nan, weights.dtype)
    for leaves in reached:
        place = np.arange(len(leaves)), targets[leaves]
        result[place] = ufunc(result[place], weights[leaves])
    return np.nan_to_num(result) / (len(reached) if aggregate == "AVERAGE" else 1)


SHAPES = {
    "stumps": {"trees": 90, "branches": 1},
    **{f"depth {d}": {"trees": 30, "branches": 2**d, "depth": d} for d in range(2, 9)},
    "lopsided": {"trees": 25, "branches": 40, "lopsided": True},
    "largest for bytes": {"trees": 9, "branches": 255, "lopsided": True},
    "deep": {"trees": 14, "branches": 400},
    "many thresholds": {"trees": 70, "branches": 40, "depth": 6, "features": 1},
    "many features": {"trees": 3, "branches": 50, "features": 150},
    "wide slots": {"trees": 12, "branches": 700, "features": 6000},
    "sets": {"trees": 40, "branches": 20, "modes": 7},
    "deep sets": {"trees": 13, "branches": 300, "modes": 7},
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_shape_of_tree_gives_the_same_bits_in_any_batch(shape, dtype):
    rng = np.random.default_rng(len(shape))
    values = numbers(rng, 4 if "sets" in shape else 1500 if "thresholds" in shape else 40, dtype)
    forest = grow(rng, values=values, **SHAPES[shape])
    x = rng.choice(values, (421, SHAPES[shape].get("features", 5)))
    weights = rng.normal(size=forest.leaves).astype(dtype)
    targets = np.zeros(forest.leaves, int)
    expected = combine(forest.leaves_of(x), weights, targets)
    loaded = session(ensemble(forest, x, weights, targets)[0], threads=2)
    for rows in (421, 0, 1, 7, 8, 13, 64, 193):
        np.testing.assert_array_equal(loaded.run(None, {"x0": x[:rows]})[0], expected[:rows])


@pytest.mark.parametrize("aggregate", ["AVERAGE", "SUM", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 3, 40])
@pytest.mark.parametrize("rows", [2, 50])
def test_aggregates(aggregate, targets, rows):
    rng = np.random.default_rng(targets)
    values = numbers(rng, 10)
    forest = grow(rng, 15, 9, values)
    x = rng.choice(values, (rows, 5))
    weights = rng.normal(size=forest.leaves).astype(np.float32)
    chosen = rng.integers(targets, size=forest.leaves)
    code = ["AVERAGE", "SUM", "MIN", "MAX"].index(aggregate)
    expected = combine(forest.leaves_of(x), weights, chosen, aggregate)
    check(*ensemble(forest, x, weights, chosen, aggregate_function=code), expected=[expected])


def test_float16_and_shared_branches():
    """A ladder whose 2^60 paths meet again at every rung."""
    rungs = 60
    forest = Forest([0], [0] * rungs, [0] * rungs, list(range(rungs)), [0] * rungs, [], 2)
    forest.children = [[i + 1, i + 1] for i in range(rungs - 1)] + [[~0, ~1]]
    x = np.arange(50, 70, dtype=np.float16)[:, None]
    model, feeds = ensemble(forest, x, np.array([1, 2], np.float16), np.zeros(2, int))
    check(model, feeds, expected=[np.where(x <= 59, 1, 2).astype(np.float16)])


def test_a_very_deep_tree():
    depth = 40_000
    forest = Forest([0], [0] * depth, [0] * depth, list(range(depth)), [0] * depth)
    forest.children = [[~i, i + 1] for i in range(depth - 1)] + [[~(depth - 1), ~depth]]
    x = np.array([[3], [39_000], [1e9], [np.nan]] * 3, np.float32)
    model, feeds = ensemble(forest, x, np.arange(depth + 1.0, dtype="f"), np.zeros(depth + 1, int))
    np.testing.assert_array_equal(run(model, feeds)[0].ravel(), [3, 39_000, depth, depth] * 3)


def old_case(seed, prefix, targets, dtype=np.float32, rows=40, votes="all"):
    rng = np.random.default_rng(seed)
    values = rng.integers(-8, 8, 20) / 2
    forest = grow(rng, 20, 12, values, modes=5)
    weights = rng.normal(size=(forest.leaves, targets)) / 8
    if votes == "one for each tree":
        weights[np.arange(forest.leaves)[:, None] // 13 % targets != np.arange(targets)] = np.nan
    elif votes == "probabilities":
        weights = rng.random(weights.shape) / 20
    x = rng.choice([*values, np.nan] if dtype in (np.float32, np.float64) else values, (rows, 5))
    return [x.astype(dtype)], forest.old_attributes(prefix, weights)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_classifier(transform, dtype):
    votes = "probabilities" if transform == "PROBIT" else "all"
    inputs, attributes = old_case(1, "class", 5, dtype, votes=votes)
    attributes |= {"classlabels_strings": list("abcde"), "post_transform": transform}
    check_node(
        "TreeEnsembleClassifier",
        inputs,
        run_onnxruntime,
        atol=1e-3 if transform == "PROBIT" else None,
        domain=ML,
        outputs=2,
        base_values=[0.01, 0.02, 0.0, -0.01, 0.03],
        **attributes,
    )


@pytest.mark.parametrize(
    ("votes", "transform", "base"),
    [("probabilities", "NONE", None), ("all", "LOGISTIC", [0.3]), ("all", "NONE", None)],
)
def test_binary_conventions_of_converters(votes, transform, base):
    inputs, attributes = old_case(2, "class", 1, votes=votes)
    attributes |= {"classlabels_int64s": [5, 7], "post_transform": transform, "base_values": base}
    labels, _ = check_node(
        "TreeEnsembleClassifier", inputs, run_onnxruntime, domain=ML, outputs=2, **attributes
    )
    assert set(labels) == {5, 7}


def test_two_classes_with_a_score_each():
    inputs, attributes = old_case(3, "class", 2, votes="probabilities")
    inputs[0] = np.nan_to_num(inputs[0])
    attributes["classlabels_int64s"] = [5, 7]
    check_node("TreeEnsembleClassifier", inputs, domain=ML, outputs=2, **attributes)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("votes", ["all", "one for each tree"])
@pytest.mark.parametrize("rows", [1, 40])
def test_regressor(aggregate, votes, rows):
    inputs, attributes = old_case(4, "target", 3, rows=rows, votes=votes)
    attributes |= {"n_targets": 3, "aggregate_function": aggregate, "base_values": [1.0, 2.0, 3.0]}
    check_node("TreeEnsembleRegressor", inputs, run_onnxruntime, domain=ML, **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_double_thresholds_and_nodes_out_of_order(dtype):
    rng = np.random.default_rng(5)
    values = numbers(rng, 8, np.float64)
    forest = grow(rng, 20, 10, values, modes=6)
    weights = rng.normal(size=forest.leaves)
    attributes = forest.old_attributes("target", weights[:, None], shuffle=rng)
    for name in ("nodes_values", "target_weights"):
        attributes[f"{name}_as_tensor"] = np.array(attributes.pop(name))
    for name in ("nodes_treeids", "target_treeids"):
        attributes[name] = [100 - 3 * tree for tree in attributes[name]]
    x = rng.choice(values, (60, 5)).astype(dtype)
    expected = combine(forest.leaves_of(x), weights, np.zeros(forest.leaves, int)).astype("f")
    check_node("TreeEnsembleRegressor", [x], expected=[expected], domain=ML, **attributes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "has no node 9"),
        ({"nodes_falsenodeids": [2**40, 0, 0]}, "out of range"),
        ({"nodes_nodeids": [0, 1, 1]}, "twice"),
        ({"nodes_featureids": [2, 0, 0]}, "test 3 features"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_values": [0.0]}, "must have 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "BRANCH"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"target_treeids": [0, -4]}, "tree -4"),
        ({"base_values": [1.0, 2.0]}, "2 base values"),
    ],
)
def test_malformed_trees_are_refused(change, message):
    stump = Forest([0], [0], [0], [0.5], [0], [[~0, ~1]], 2)
    attributes = stump.old_attributes("target", np.ones((2, 1))) | change
    with pytest.raises(errors.Fail, match=f"subject.*{message}"):
        run_node("TreeEnsembleRegressor", [np.ones((1, 2), "f")], domain=ML, **attributes)
