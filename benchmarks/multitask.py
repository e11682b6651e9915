#!/usr/bin/env python3
"""Holds one model for five labels of the KuaiRand log against five models, one for each label.

    multitask.py build/bin KUAIRAND_DIR [--split valid]

The rows are the log's own, with ids as features. Runs are timed whole, one after the other, with warm caches.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

TASKS: list[dict] = [
    *({"name": name} for name in ("click", "long_view", "like", "profile")),
    {"name": "play_ms", "loss": "huber", "transform": "log"},
]
FEATURES = ["user", "item", "tab", "author", "upload_type"]
STARTS = {"train": "1970-01-01", "valid": "2022-05-03", "test": "2022-05-05"}


def write_splits(source: Path, folder: Path) -> None:
    events = pd.read_csv(source / "events.csv.gz").merge(pd.read_csv(source / "items.csv"), on="item", how="left")
    starts = [pd.Timestamp(day).value // 10**6 for day in STARTS.values()]
    splits = pd.cut(events["time"], [*starts, float("inf")], right=False, labels=list(STARTS))
    for split, rows in events.groupby(splits, observed=True):
        rows.to_csv(folder / f"{split}.csv", index=False)


def make_config(folder: Path, tasks: list[dict]) -> dict:
    return {
        "version": 1,
        "data": {"dir": str(folder)} | {split: f"{split}.csv" for split in STARTS},
        "tasks": tasks,
        "tables": {name: {"dim": 32, "optimizer": "rowwise_adagrad", "lr": 0.1} for name in FEATURES},
        "features": [{"column": name, "table": name} for name in FEATURES],
        "model": {"type": "dnn", "head": [64]},
        "optimizer": {"lr": 0.002},
        "train": {"epochs": 1, "batch_size": 512, "eval_steps": 100, "monitor": "loss"},
    }


def train(args: argparse.Namespace, folder: Path, tasks: list[dict], seed: int) -> tuple[dict[str, float], float]:
    """Returns each task's AUC or, for a number, its MAE, and the seconds that the run took."""
    (folder / "config.json").write_text(json.dumps(make_config(folder, tasks)))
    command = [args.bin / "din_train", "--config", folder / "config.json", "--output", folder / "run", "--force"]
    for setting in [f"train.seed={seed}", *args.set]:
        command += ["--set", setting]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(done.stderr)
    figures = json.loads((folder / "run/metrics.json").read_text())[args.split]["tasks"]
    return {name: own["auc"] if "auc" in own else own["mae"] for name, own in figures.items()}, seconds


def mean_of_seeds(args: argparse.Namespace, folder: Path, tasks: list[dict]) -> tuple[dict[str, float], float]:
    train(args, folder, tasks, 0)  # It fills the cache of the rows.
    figures, seconds = zip(*(train(args, folder, tasks, seed) for seed in range(1, args.seeds + 1)))
    return {name: statistics.mean(one[name] for one in figures) for name in figures[0]}, statistics.mean(seconds)


def main(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        write_splits(args.kuairand, Path(name))
        together, seconds = mean_of_seeds(args, Path(name), TASKS)
        apart = [mean_of_seeds(args, Path(name), [task]) for task in TASKS]
    print("| Label | One model | Separate models | Difference |\n|---|---|---|---|")
    for (label, joint), (figures, _) in zip(together.items(), apart):
        digits, figure = (0, "MAE") if label == "play_ms" else (4, "AUC")
        own = figures[label]
        print(f"| `{label}`, {figure} | {joint:.{digits}f} | {own:.{digits}f} | {joint - own:+.{digits}f} |")
    total = sum(own for _, own in apart)
    print(f"| Seconds | {seconds:.1f} | {total:.1f} | {seconds / total:.2f} times |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("kuairand", type=Path, help="the folder with events.csv.gz and items.csv")
    parser.add_argument("--split", choices=["valid", "test"], default="test", help="tune on valid alone")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed on to din_train")
    main(parser.parse_args())
