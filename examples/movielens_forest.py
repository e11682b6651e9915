#!/usr/bin/env python3
"""Trains a forest on MovieLens' numbers, DIN on its ids, and DIN with that forest as a layer, and prints their AUCs.

    movielens_forest.py FOLDER OUTPUT

FOLDER has ratings.csv and movies.csv. It needs the din package, pandas, scikit-learn and xgboost.
"""

import argparse
import json
import subprocess
from pathlib import Path

import pandas as pd
import xgboost
from sklearn.metrics import roc_auc_score

import din

NUMBERS = ["userId_count", "userId_mean", "movieId_count", "movieId_mean", "year"]


def with_numbers(ratings: pd.DataFrame, movies: pd.DataFrame) -> pd.DataFrame:
    """The count and the mean of the user's and the film's strictly earlier ratings, and the film's year."""
    for key in "userId", "movieId":
        moments = ratings.groupby([key, "timestamp"])["rating"].agg(["count", "sum"])
        earlier = moments.groupby(key).cumsum() - moments
        numbers = pd.DataFrame({f"{key}_count": earlier["count"], f"{key}_mean": earlier["sum"] / earlier["count"]})
        ratings = ratings.join(numbers, on=[key, "timestamp"])
    years = movies.set_index("movieId")["title"].str.extract(r"\((?P<year>\d{4})\)\s*$").astype(float)
    return ratings.join(years, on="movieId")


def prepare(folder: Path, output: Path) -> Path:
    movies = pd.read_csv(folder / "movies.csv")
    output.mkdir(parents=True, exist_ok=True)
    with_numbers(pd.read_csv(folder / "ratings.csv"), movies).to_csv(output / "ratings.csv", index=False)
    movies.to_csv(output / "movies.csv", index=False)
    flags = [word for name in NUMBERS for word in ("--keep", name, "--number", name, "--known-before", name)]
    script = Path(__file__).with_name("movielens.sh")
    subprocess.run([script, output, output / "rows", "--force", *flags], check=True, stdout=subprocess.DEVNULL)
    return output / "rows"


def main(args: argparse.Namespace) -> None:
    rows = prepare(args.folder, args.output)
    train, test = (pd.read_json(rows / f"{split}.jsonl", lines=True) for split in ("train", "test"))
    # Shallow, since DIN learns from the forest's margins on the very rows that the forest was fitted to.
    forest = xgboost.XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1).fit(train[NUMBERS], train["label"])
    forest.get_booster().save_model(rows / "forest.json")
    print(f"forest alone: {roc_auc_score(test['label'], forest.predict_proba(test[NUMBERS])[:, 1]):.4f}", flush=True)

    models = {
        "DIN alone": [],
        "DIN with the numbers in buckets": json.loads((rows / "config.json").read_text())["features"],
        "DIN with the forest's score": [{"forest": "forest.json"}],
        "DIN with the forest as a residual": [{"forest": "forest.json", "residual": True}],
        "DIN with the forest's leaves": [{"forest": "forest.json", "output": "leaves"}],
    }
    for number, (name, features) in enumerate(models.items()):
        settings = {"features": features, "train.epochs": args.epochs}
        run = din.train(rows / "config.json", args.output / f"run-{number}", set=settings, force=True)
        print(f"{name}: {run.metrics['test']['auc']:.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()
    if arguments.output.resolve() == arguments.folder.resolve():
        parser.error("OUTPUT gets a ratings.csv of its own, so it must be another folder")
    main(arguments)
