#!/usr/bin/env python3
"""Plots validation NDCG@10 against the time spent, for din's default recipe and its peers, one after another.

next_item.py build/bin MOVIELENS BEAUTY [--seconds 240] [--plot next-item.svg]

A folder has events.csv (user, item, time) and perhaps items.csv (item, attributes). Each user's last item is the test,
and the one before it is for validation. It is ranked in the whole catalogue, without the user's earlier items. din's
time is that of its two commands, with reading and validating. A peer's is that of its training alone, and it ends
with the epoch that passes --seconds. The peers need `pip install 'rectools[torch]' matplotlib`.
"""

import argparse
import json
import logging
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from rectools.dataset import Dataset
from rectools.models import HSTUModel, ImplicitALSWrapperModel, SASRecModel
from threadpoolctl import threadpool_limits

import sequence_trial
from raw_log import run

Curve = list[tuple[float, float]]  # the seconds so far, and the NDCG@10


def curve_of_din(programs: Path, data: Path) -> Curve:
    files = [f"--{name}={data / name}.csv" for name in ("events", "items") if (data / f"{name}.csv").exists()]
    with tempfile.TemporaryDirectory() as folder:
        work, began = Path(folder), time.time()
        run(programs / "din_init", *files, "--output", work / "log.json")
        run(programs / "din_train", "--config", work / "log.json", "--output", work / "run")
        test = json.loads((work / "run/metrics.json").read_text())["test"]
        print(f"din: test hr@10 {test['hr@10']:.4f}, ndcg@10 {test['ndcg@10']:.4f}, in {time.time() - began:.0f} s")
        lines = map(json.loads, (work / "run/progress.jsonl").read_text().splitlines())
        return [(line["time"] - began, line["ndcg@10"]) for line in lines if line["event"] == "valid"]


def train_in_rectools(model: Any, events: pd.DataFrame) -> Iterator[tuple[float, float]]:
    """Yields as sequence_trial.train() does."""
    events = events.sort_values(["user", "time"], kind="stable").rename(columns={"user": "user_id", "item": "item_id"})
    events = events.assign(weight=1, datetime=pd.to_datetime(events.time, unit="s"))
    from_end = events.groupby("user_id").cumcount(ascending=False)
    dataset, valid = Dataset.construct(events[from_end >= 2]), events[from_end == 1]
    while True:
        began = time.perf_counter()
        if isinstance(model, ImplicitALSWrapperModel):
            with threadpool_limits(1, "blas"):  # as implicit asks, since it has threads of its own
                model.fit_partial(dataset, epochs=3)
        else:
            model.fit_partial(dataset, min_epochs=1, max_epochs=1)
        seconds = time.perf_counter() - began
        hits = model.recommend(valid.user_id, dataset, 10, True).merge(valid, on=["user_id", "item_id"])
        yield seconds, (1 / np.log2(1 + hits["rank"])).sum() / len(valid)


def peers_on(data: Path) -> dict[str, Iterator[tuple[float, float]]]:
    """They are small, to suit two cores. The settings of RecTools and of implicit have not been tuned."""
    events = pd.read_csv(data / "events.csv")
    is_long = len(events) > 50 * events.user.nunique()
    trial = (
        sequence_trial.Settings(width=64, length=50, dropout=0.1, layer_dropout=0.1, batch_size=32, lr=0.003)
        if is_long
        else sequence_trial.Settings(width=128, length=30, dropout=0.5, layer_dropout=0.2, batch_size=128, lr=0.002)
    )
    sizes = {"n_factors": 64, "n_heads": 2, "lr": 0.003, "batch_size": 32 if is_long else 128}
    sizes |= {"session_max_len": 50 if is_long else 10, "dropout_rate": 0.1 if is_long else 0.4}
    return {
        "PyTorch trial": sequence_trial.train(data, trial),
        "RecTools SASRec": train_in_rectools(SASRecModel(**sizes), events),
        "RecTools HSTU": train_in_rectools(HSTUModel(**sizes, relative_time_attention=False), events),
        "implicit ALS": train_in_rectools(
            ImplicitALSWrapperModel(AlternatingLeastSquares(64, 0.05, random_state=1)), events
        ),
    }


def curve_of_peer(epochs: Iterator[tuple[float, float]], budget: float) -> Curve:
    """It also ends after three epochs without a gain."""
    curve: Curve = []
    for seconds, ndcg in epochs:
        curve.append((seconds + (curve[-1][0] if curve else 0), ndcg))
        if curve[-1][0] >= budget or max(curve, key=lambda point: point[1]) not in curve[-3:]:
            break
    return curve


def race(programs: Path, data: Path, budget: float) -> dict[str, Curve]:
    print(data.name, flush=True)
    curves = {"din": curve_of_din(programs, data)}
    curves |= {name: curve_of_peer(epochs, budget) for name, epochs in peers_on(data).items()}
    for name, curve in curves.items():
        seconds, best = max(curve, key=lambda point: point[1])
        of_din = next((f"{own:.0f} s" for own, ndcg in curves["din"] if ndcg >= best), "never")
        print(f"{name}: valid ndcg@10 {best:.4f} after {seconds:.0f} s; din reaches that after {of_din}", flush=True)
    return curves


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--plot", type=Path, default=Path("next-item.svg"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(args.logs), figsize=(5 * len(args.logs), 3.6), squeeze=False, layout="tight")
    for log, panel in zip(args.logs, panels[0], strict=True):
        for name, curve in race(args.bin, log, args.seconds).items():
            panel.plot(*zip(*curve, strict=True), marker=".", label=name)
        panel.set(title=log.name, xlabel="seconds on two cores", ylabel="validation NDCG@10")
        panel.legend()
        figure.savefig(args.plot, metadata={"Date": None})
