"""Other libraries as they really behave: their frames, their forests, and the interpreter's exit."""

import subprocess
import sys

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow.json
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xgboost
from conftest import ROOT, command
from sklearn import ensemble

import din

FAULTS = ROOT / "tests/faults/formats"
CONFIG = {
    "version": 1,
    "data": {},
    "tables": {"t": {"dim": 2}},
    "features": [{"column": "x", "table": "t", "of_item": True}],
    "model": {"type": "dnn"},
}
RANDOM = np.random.default_rng(1)
CODES, NOISE, GAPS = RANDOM.integers(0, 9, 800), RANDOM.normal(size=800), RANDOM.random(800) < 0.25
CLICKS = ((CODES % 3 == 1) ^ (RANDOM.random(800) < 0.1)).astype(int)


def train_on(rows, folder, **options):
    return din.train(CONFIG, folder / "run", threads=1, data={"train": rows}, **options)


@pytest.mark.parametrize(
    "rows",
    [
        {"label": [0, 1], "x": ["a", "b"]},
        pl.DataFrame({"label": [0, 1], "x": pl.Series(["a", "b"], dtype=pl.Categorical)}),
        pd.DataFrame({"label": [0, 1], "x": ["a", "b"], "unused": pd.cut([1, 5], 2)}),
    ],
)
def test_any_frame_trains(rows, tmp_path):
    assert (train_on(rows, tmp_path).folder / "model/vocab/t.txt").read_text() == "a\nb\n"


def test_scoring_warns_of_rows_that_are_probably_wrong(tmp_path):
    model = train_on({"label": [0, 1], "x": ["a", "b"]}, tmp_path).load()

    with pytest.warns(din.DataWarning, match="100% of the ids"):
        model.score({"x": ["c"] * 9})
    with pytest.warns(din.DataWarning, match="x is empty in every row"):
        model.score({"x": [None] * 9})


def test_a_model_derives_its_columns_from_a_frame_too(tmp_path):
    model = train_on({"label": [0, 1], "n": [1, 2]}, tmp_path, set={"data.derive": {"x": "'i' || n"}}).load()

    scores = model.score({"n": [1, 2]})

    assert scores[0] != scores[1]
    np.testing.assert_array_equal(scores, model.score({"x": ["i1", "i2"]}))


def test_the_interpreter_exits_while_daemon_threads_score(tmp_path):
    script = """
import din, sys, threading, time
model = din.load(sys.argv[1], threads=1)
def serve():
    while True: model.score({"x": ["a"] * 20000})
for _ in range(2): threading.Thread(target=serve, daemon=True).start()
time.sleep(0.3)
"""
    run = train_on({"label": [0, 1], "x": ["a", "b"]}, tmp_path)

    assert subprocess.run([sys.executable, "-c", script, run], timeout=60).returncode == 0


@pytest.mark.parametrize("column", ["tiny", "small", "stamp"])
def test_onnx_takes_logarithms_as_the_engine_does(column, tmp_path):
    file = FAULTS / "onnx-log/rows.jsonl"
    features = {"tables": {}, "features": [{"column": column, "transform": "log"}], "data": {"train": str(file)}}
    run = din.train(CONFIG | features, tmp_path / "run", threads=1, set={"optimizer.lr": 0.02, "train.batch_size": 16})
    command("din_export", "--model", run.folder, "--output", tmp_path / "m.onnx")
    rows, model = pyarrow.json.read_json(file), run.load()

    (scores,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["score"], model.onnx_inputs(rows))

    np.testing.assert_allclose(scores, model.score(rows), atol=1e-5)


@pytest.mark.parametrize("case", ["xgboost-dart-3.4", "xgboost-infinity"])
def test_files_of_xgboost_3_4_give_its_margins(case):
    margins = din.forest.margins(FAULTS / case / "forest.json", pq.read_table(FAULTS / case / "rows.parquet"))

    np.testing.assert_allclose(margins, np.load(FAULTS / case / "margins.npy"), atol=1e-5)


def test_categories_without_names_get_a_warning(capfd):
    case = FAULTS / "xgboost-2-integer-categories"

    din.forest.margins(case / "forest.json", pq.read_table(case / "rows.parquet"))

    assert "must hold their codes" in capfd.readouterr().err


def margins_of(model, rows, folder, **options):
    din.forest.convert(model, folder / "f.json", **options)
    return din.forest.margins(folder / "f.json", rows, list(rows))


def light(**columns):
    rows = pd.DataFrame({"a": NOISE} | columns)
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    return lightgbm.train(settings, lightgbm.Dataset(rows, CLICKS), 10), rows


def test_categories_that_are_small_floats_or_flags_are_found(tmp_path):
    model, rows = light(k=pd.Categorical(CODES * 1e-5))
    np.testing.assert_allclose(margins_of(model, rows, tmp_path), model.predict(rows, raw_score=True), atol=1e-5)

    rows = pd.DataFrame({"a": NOISE, "m": pd.Categorical(CODES % 3 == 1)})
    model = ensemble.HistGradientBoostingClassifier(max_iter=8, categorical_features=["m"]).fit(rows, CLICKS)
    np.testing.assert_allclose(margins_of(model, rows, tmp_path), model.decision_function(rows), atol=1e-5)


def test_xgboost_on_a_sparse_matrix_takes_zeros_as_missing(tmp_path):
    rows = pd.DataFrame({"a": np.where(GAPS, 0, NOISE)})
    sparse = scipy.sparse.csr_matrix(rows.to_numpy())
    model = xgboost.XGBClassifier(n_jobs=1, n_estimators=10).fit(sparse, ((NOISE > 1) | GAPS).astype(int))

    margins = margins_of(model, rows, tmp_path, zero_is_missing=True)

    np.testing.assert_allclose(margins, model.predict(sparse, output_margin=True), atol=1e-5)


def test_forests_that_would_be_misread_are_refused_by_name(tmp_path):
    rows = pd.DataFrame({"a": NOISE})
    for model, cause in [
        (xgboost.XGBClassifier(n_jobs=1, n_estimators=2, missing=-999).fit(rows, CLICKS), "missing=-999"),
        (light(z=0.0, k=pd.Categorical(10 * CODES + 10, ordered=True))[0], "ordered category"),
        (light(k=pd.Categorical(["" if code == 1 else f"k{code}" for code in CODES]))[0], "name is empty"),
        (ensemble.HistGradientBoostingRegressor(max_iter=2, loss="poisson").fit(rows, CLICKS + 1), "poisson"),
    ]:
        with pytest.raises(din.InputError, match=cause):
            din.forest.convert(model, tmp_path / "f.json")
