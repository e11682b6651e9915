"""The trees of scikit-learn and of ydf, in din's format.

A leaf is its value. A split is [column, threshold or set, left, right, missing goes right, zero is missing], and sends
right the float64 values above its threshold, or the categories of its set.
"""

import sys
from typing import Any

import numpy as np

from din._engine import InputError

Json = dict[str, Any]
LARGEST = sys.float_info.max  # only a missing value can pass it


def unsupported(what: str, way_out: str) -> InputError:
    return InputError(f"{what} is not supported.\n  {way_out}")


def largest_rounding_to(limit: float) -> float:
    """The largest float64 that is at most `limit` once it is rounded to float32."""
    if limit >= float(np.finfo(np.float32).max):
        return LARGEST
    below = np.float32(limit)
    if float(below) > limit:
        below = np.nextafter(below, np.float32(-np.inf))
    middle = (float(below) + float(np.nextafter(below, np.float32(np.inf)))) / 2
    return middle if np.float32(middle) == below else float(np.nextafter(middle, -np.inf))


def category_name(value: Any) -> str:
    if value == "":
        raise unsupported("a category whose name is empty, which din reads as missing,", "Rename it.")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def plain_tree(estimator: Any, scale: float) -> list[Any]:
    tree = estimator.tree_
    values = tree.value[:, 0, :]
    values = scale * (values[:, 1] / values.sum(1) if values.shape[1] == 2 else values[:, 0])
    fields = values, tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.missing_go_to_left
    return [
        value if left < 0 else [column, largest_rounding_to(threshold), left, right, not missing_left, False]
        for value, column, threshold, left, right, missing_left in zip(*(field.tolist() for field in fields))
    ]


def histogram_trees(model: Any, columns: list[Json]) -> list[Any]:
    """The model reads float64, and puts its categorical columns first."""
    order = list(range(len(columns)))
    if model._preprocessor is not None:
        order.sort(key=lambda column: not model.is_categorical_[column])
        for column, names in zip(order, model._preprocessor.named_transformers_["encoder"].categories_):
            known = {category_name(name): code for code, name in enumerate(names) if name is not None and name == name}
            columns[column]["categories"] = known

    def convert(node: Any, sets: Any) -> Any:
        if node["is_leaf"]:
            return float(node["value"])
        column, children = order[node["feature_idx"]], [int(node["left"]), int(node["right"])]
        if not node["is_categorical"]:
            return [
                column,
                min(float(node["num_threshold"]), LARGEST),
                *children,
                not node["missing_go_to_left"],
                False,
            ]
        going_left = [code for code in range(256) if int(sets[node["bitset_idx"], code // 32]) >> code % 32 & 1]
        return [column, going_left, *reversed(children), bool(node["missing_go_to_left"]), False]

    return [[convert(node, tree.raw_left_cat_bitsets) for node in tree.nodes] for (tree,) in model._predictors]


def from_sklearn(model: Any) -> Json:
    from sklearn import ensemble, tree

    kind = type(model).__name__
    if not hasattr(model, "n_features_in_"):
        raise unsupported(f"a {kind} that is not fitted", "Call fit() first.")
    if getattr(model, "n_outputs_", 1) != 1 or len(getattr(model, "classes_", "01")) != 2:
        raise unsupported("a multi-class or multi-target model", "Train one with a single output.")
    columns: list[Json] = [{"name": name} for name in getattr(model, "feature_names_in_", [""] * model.n_features_in_)]
    averaged = (
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
        tree.DecisionTreeClassifier,
        tree.DecisionTreeRegressor,
    )
    if isinstance(model, ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor):
        if model.loss in ("poisson", "gamma"):
            raise unsupported(f"the loss {model.loss}, whose trees add up to a logarithm,", "Train on another loss.")
        base, trees = model._baseline_prediction.item(), histogram_trees(model, columns)
    elif isinstance(model, ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor):
        if model.init not in (None, "zero"):
            raise unsupported(f"a {kind} with an init estimator", "Train it without.")
        base = model._raw_predict_init(np.zeros((1, len(columns)))).item()
        trees = [plain_tree(one, model.learning_rate) for (one,) in model.estimators_]
    elif isinstance(model, averaged):
        members = getattr(model, "estimators_", [model])
        base, trees = 0, [plain_tree(one, 1 / len(members)) for one in members]
    else:
        raise unsupported(f"scikit-learn's {kind}", "Give a random forest, extra trees, a tree, or gradient boosting.")
    return {"base": base, "columns": columns, "trees": trees}


def ydf_column(name: str, spec: Any) -> Json:
    names = {key: item.index for key, item in spec.categorical.items.items() if item.index > 0}
    if spec.categorical.is_already_integerized:
        names = {str(code): code for code in range(spec.categorical.number_of_unique_values)}
    return {"name": name, "categories": names, "unknown": 0} if names else {"name": name}


def ydf_test(condition: Any, spec: Any) -> tuple[Any, bool]:
    """The threshold or set of the values that meet it, and whether a missing one does."""
    kind = type(condition).__name__
    if kind == "IsMissingInCondition":
        return LARGEST, True
    if kind == "IsTrueCondition":
        return 0.5, condition.missing
    if kind == "CategoricalIsInCondition":
        return list(condition.mask), condition.missing
    if kind == "NumericalHigherThanCondition":
        least = condition.threshold
    elif kind == "DiscretizedNumericalHigherThanCondition":
        least = spec.columns[condition.attribute].discretized_numerical.boundaries[condition.threshold_idx - 1]
    else:
        raise unsupported(
            f"ydf's {kind}", "Train with axis-aligned splits on numerical, boolean and categorical columns."
        )
    return largest_rounding_to(float(np.nextafter(np.float32(least), np.float32(-np.inf)))), condition.missing


def from_ydf(model: Any) -> Json:
    import ydf

    boosts = isinstance(model, ydf.GradientBoostedTreesModel)
    if not boosts and not isinstance(model, ydf.RandomForestModel):
        raise unsupported(f"ydf's {type(model).__name__}", "Give gradient boosted trees, a random forest or CART.")
    classifies = model.task() == ydf.Task.CLASSIFICATION
    if not classifies and model.task() not in (ydf.Task.REGRESSION, ydf.Task.RANKING):
        raise unsupported(f"ydf's task {model.task().name}", "Train for classification, regression or ranking.")
    spec = model.data_spec()
    if classifies and spec.columns[model.label_col_idx()].categorical.number_of_unique_values != 3:
        raise unsupported("a multi-class model", "Train one with a single output.")
    features = model.input_features()
    places = {feature.column_idx: place for place, feature in enumerate(features)}
    scale = 1 if boosts else 1 / model.num_trees()

    def value_of(leaf: Any) -> float:
        if boosts or not classifies:
            return float(leaf.value)
        return float(leaf.probability[1] > leaf.probability[0] if model.winner_takes_all() else leaf.probability[1])

    trees = []
    for tree in model.iter_trees():
        queue, nodes = [tree.root], list[Any]()
        for node in queue:
            if node.is_leaf:
                nodes.append(scale * value_of(node.value))
                continue
            test, missing = ydf_test(node.condition, spec)
            nodes.append([places[node.condition.attribute], test, len(queue), len(queue) + 1, missing, False])
            queue += [node.neg_child, node.pos_child]
        trees.append(nodes)
    columns = [ydf_column(feature.name, spec.columns[feature.column_idx]) for feature in features]
    return {"base": float(model.initial_predictions()[0]) if boosts else 0, "columns": columns, "trees": trees}
