"""Margins against each library's own, on rows with missing values, categories and values on the thresholds."""

import json

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
import ydf
from sklearn import ensemble, linear_model

import din

NUMBERS = ["smooth", "gaps", "steps", "zeros"]
OBJECTIVES = """binary:logitraw binary:hinge reg:logistic reg:squarederror reg:absoluteerror reg:pseudohubererror
    reg:squaredlogerror count:poisson reg:tweedie survival:cox rank:pairwise""".split()


def make_frame(count, seed, kinds=12):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).where(random.random(count) > 0.15)

    frame = pd.DataFrame(
        {
            "smooth": random.normal(size=count),
            "kind": with_gaps(random.choice([f"k{at}" for at in range(kinds)], count)).astype("category"),
            "gaps": with_gaps(random.normal(size=count) * 1000),
            "steps": random.integers(-3, 4, count) / 10,
            "code": with_gaps(random.integers(40, size=count) * 3),
            "zeros": with_gaps(random.normal(size=count).round(0)),
        }
    )
    signal = (
        frame.smooth * frame.steps * 5
        + frame.gaps.fillna(2000) / 1000
        + (frame.zeros == 0)
        + 2 * (frame.kind.cat.codes % 3 == 1)
        - 2 * (frame.code.fillna(0) % 12 == 3)
    )
    return frame, (signal + random.normal(size=count) > 1).astype(int)


FRAME, LABELS = make_frame(3000, 1)


def hard_rows(forest, columns, kinds=12):
    """10,000 rows. Half of the numbers lie on a threshold, or one step of float32 or float64 beside it."""
    frame, random = make_frame(10_000, 2, kinds)[0], np.random.default_rng(3)
    splits = [node for tree in json.loads(forest.read_text())["trees"] for node in tree if isinstance(node, list)]
    for place, name in enumerate(columns):
        found = np.array(
            [node[1] for node in splits if node[0] == place and isinstance(node[1], float) and abs(node[1]) < 1e30]
        )
        if name not in NUMBERS or len(found) == 0:
            continue
        beside = [
            np.nextafter(near, near.dtype.type(way))
            for near in (found, found.astype(np.float32))
            for way in (-np.inf, np.inf)
        ]
        values = np.concatenate([found, found.astype(np.float32), *beside, [np.nan] * len(found)])
        frame[name] = frame[name].where(random.random(len(frame)) < 0.5, random.choice(values, len(frame)))
    return frame[columns]


@pytest.fixture
def agrees(tmp_path):
    def check(source, theirs, columns=tuple(FRAME), kinds=12, change=lambda frame: frame, direct=False):
        din.forest.convert(source, tmp_path / "forest.json")
        rows = change(hard_rows(tmp_path / "forest.json", list(columns), kinds))
        expected = theirs(rows)
        assert np.std(expected) > 0.05
        for file in [tmp_path / "forest.json"] + [source] * direct:
            np.testing.assert_allclose(din.forest.margins(file, rows, columns), expected, rtol=0, atol=1e-5)

    return check


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "binary:logistic"},
        {
            "objective": "binary:logistic",
            "max_cat_to_onehot": 100,
            "base_score": 0.2,
            "booster": "dart",
            "rate_drop": 0.3,
        },
        {
            "objective": "binary:logistic",
            "num_parallel_tree": 3,
            "subsample": 0.5,
            "grow_policy": "lossguide",
            "max_depth": 0,
            "max_leaves": 20,
        },
        *({"objective": name, "base_score": 0.3} for name in OBJECTIVES),
    ],
    ids=str,
)
def test_xgboost(options, agrees, tmp_path):
    model = xgboost.train(
        options, xgboost.DMatrix(FRAME, LABELS + (options["objective"] == "survival:cox"), enable_categorical=True), 20
    )
    model.save_model(tmp_path / "model.json")

    agrees(
        tmp_path / "model.json",
        lambda rows: model.predict(xgboost.DMatrix(rows, enable_categorical=True), output_margin=True),
        direct=True,
    )


def test_xgboost_with_pruned_trees_and_with_codes_for_categories(agrees):
    columns = [*NUMBERS, "code"]
    for options in {"tree_method": "exact", "gamma": 3}, {"feature_types": [*"qqqqc"], "enable_categorical": True}:
        model = xgboost.XGBClassifier(n_estimators=20, **options).fit(FRAME[columns].to_numpy(), LABELS)

        agrees(model, lambda rows, model=model: model.predict(rows.to_numpy(), output_margin=True), columns)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False, "objective": "regression"},
        {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1},
        {"boosting": "dart", "max_cat_to_onehot": 100},
    ],
    ids=str,
)
def test_lightgbm(options, agrees, tmp_path):
    model = lightgbm.train(
        {"objective": "binary", "verbose": -1} | options,
        lightgbm.Dataset(FRAME, LABELS),
        10 if "boosting" in options else 30,
    )
    model.save_model(tmp_path / "model.txt")
    (tmp_path / "dump.json").write_text(json.dumps(model.dump_model()))

    for name in "model.txt", "dump.json":
        agrees(tmp_path / name, lambda rows: model.predict(rows, raw_score=True), kinds=14, direct=name == "dump.json")


def test_lightgbm_with_codes_for_categories_and_float32_rows(agrees):
    columns = [*NUMBERS, "code"]
    model = lightgbm.LGBMClassifier(verbose=-1, n_estimators=30).fit(
        FRAME[columns], LABELS, categorical_feature=["code"]
    )

    agrees(
        model,
        lambda rows: model.predict(rows, raw_score=True),
        columns,
        change=lambda rows: rows.assign(code=rows.code - 6).astype(np.float32),
    )


def test_scikit_learn(agrees, tmp_path):
    for kind in ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier:
        model = kind(10, random_state=1).fit(FRAME[NUMBERS], LABELS)
        joblib.dump(model, tmp_path / "model.joblib")
        agrees(tmp_path / "model.joblib", lambda rows, model=model: model.predict_proba(rows)[:, 1], NUMBERS)
    model = ensemble.RandomForestRegressor(5, random_state=1).fit(FRAME[NUMBERS], LABELS)
    agrees(model, model.predict, NUMBERS)
    model = ensemble.GradientBoostingClassifier(n_estimators=20).fit(FRAME[NUMBERS].fillna(0), LABELS)
    agrees(model, model.decision_function, NUMBERS, change=lambda rows: rows.fillna(0))
    model = ensemble.HistGradientBoostingClassifier(max_iter=20, categorical_features=["kind", "code"]).fit(
        FRAME, LABELS
    )
    agrees(model, model.decision_function, kinds=14)


def with_text_and_flags(frame):
    return frame.assign(kind=frame.kind.astype(object).fillna(""), code=frame.code > 50)


@pytest.mark.parametrize(
    "learner, options",
    [
        (ydf.GradientBoostedTreesLearner, {}),
        (ydf.GradientBoostedTreesLearner, {"discretize_numerical_columns": True}),
        (ydf.GradientBoostedTreesLearner, {"allow_na_conditions": True, "missing_value_policy": "LOCAL_IMPUTATION"}),
        (ydf.RandomForestLearner, {"max_depth": 8}),
        (ydf.RandomForestLearner, {"max_depth": 8, "winner_take_all": False}),
        (ydf.RandomForestLearner, {"max_depth": 8, "task": ydf.Task.REGRESSION}),
    ],
)
def test_ydf(learner, options, agrees, tmp_path):
    model = learner(label="label", num_trees=15, **options).train(
        with_text_and_flags(FRAME).assign(label=LABELS), verbose=0
    )
    model.save(str(tmp_path / "model"))

    def raw_scores(rows):
        if "allow_na_conditions" in options:  # only the slow engine has them, and it gives no logits
            chances = model.predict(rows, use_slow_engine=True).astype(float)
            return np.log(chances / (1 - chances))
        if learner is ydf.GradientBoostedTreesLearner:
            model.set_output_logits(True)
        return model.predict(rows)

    agrees(
        tmp_path / "model",
        raw_scores,
        kinds=14,
        change=with_text_and_flags,
    )


def test_what_is_not_supported_is_refused_by_name(tmp_path):
    numbers, classes = FRAME[NUMBERS].fillna(0), LABELS + (FRAME.smooth > 1)
    accented = FRAME.assign(kind=FRAME.kind.cat.rename_categories({"k1": "é"}))
    models = [
        ("gblinear", xgboost.XGBClassifier(booster="gblinear", n_estimators=1).fit(numbers, LABELS)),
        ("multi-class", xgboost.XGBClassifier(n_estimators=1).fit(numbers, classes)),
        ("not ASCII", xgboost.XGBClassifier(n_estimators=1, enable_categorical=True).fit(accented, LABELS)),
        ("multi-class", lightgbm.LGBMClassifier(n_estimators=1, verbose=-1).fit(numbers, classes)),
        ("linear_tree", lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, linear_tree=True).fit(numbers, LABELS)),
        ("multi-class", ensemble.RandomForestClassifier(1).fit(numbers, classes)),
        ("LogisticRegression", linear_model.LogisticRegression().fit(numbers / 1000, LABELS)),
        (
            "Oblique",
            ydf.RandomForestLearner(label="y", num_trees=1, split_axis="SPARSE_OBLIQUE").train(
                numbers.assign(y=LABELS), verbose=0
            ),
        ),
    ]

    for name, model in models:
        with pytest.raises(din.InputError, match=f"{name}.* is not supported"):
            din.forest.convert(model, tmp_path / "forest.json")
    assert not (tmp_path / "forest.json").exists()
