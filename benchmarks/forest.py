#!/usr/bin/env python3
"""The forest layer beside XGBoost's own predictor, on the same rows and threads. It needs the din package."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import xgboost

from din import _engine
from din._tables import stream_of
from timing import seconds_in_turn

ROWS, COLUMNS = 100_000, 20


def compare(trees: int, depth: int, threads: int, rounds: int) -> str:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(ROWS, COLUMNS)).astype(np.float32)
    labels = x @ rng.normal(size=COLUMNS) + 3 * x[:, 0] * x[:, 1] + rng.logistic(size=ROWS) > 0
    x[rng.random(x.shape) < 0.05] = np.nan
    options = {"objective": "binary:logistic", "max_depth": depth, "eta": 0.05, "nthread": threads}
    booster = xgboost.train(options, xgboost.DMatrix(x[:20_000], labels[:20_000]), trees)
    names = [f"x{column}" for column in range(COLUMNS)]
    with tempfile.TemporaryDirectory() as work:
        booster.save_model(file := Path(work) / "forest.json")
        rows = _engine.forest_rows(str(file), names, stream_of(pa.table(list(x.T), names)), threads)

    def predict() -> np.ndarray:
        return booster.inplace_predict(x, predict_type="margin")

    np.testing.assert_allclose(np.frombuffer(_engine.forest_margins(rows), np.float32), predict(), rtol=0, atol=1e-5)
    seconds = seconds_in_turn(rounds, {"din": lambda: _engine.forest_margins(rows), "XGBoost": predict})
    ours, theirs = (ROWS / min(own) for own in seconds.values())
    return f"{trees} trees of depth {depth}: din {ours:,.0f} rows/s, XGBoost {theirs:,.0f}: {ours / theirs:.2f}x"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for shape in (100, 4), (300, 6), (200, 10):
        print(compare(*shape, args.threads, args.rounds), flush=True)
