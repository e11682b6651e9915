#!/usr/bin/env python3
"""Searches a config's rates, widths and regularisation with Optuna, on its validation rows alone.

    search.py CONFIG OUTPUT [--data DIR] [--trials N] [--epochs N]

It prints the best settings as flags for din_train. The study is kept in OUTPUT, and a second run adds to it.
"""

import argparse
import json
import shlex
import tempfile
from pathlib import Path

import optuna

import din


def main(args: argparse.Namespace) -> None:
    config = json.loads(args.config.read_text("utf-8-sig"))

    def valid_auc(trial: optuna.Trial) -> float:
        settings: dict[str, float] = {
            "optimizer.lr": trial.suggest_float("lr", 0.001, 0.02, log=True),
            "optimizer.table_lr": trial.suggest_float("table_lr", 0.001, 0.01, log=True),
            "optimizer.average_half_life": trial.suggest_float("average_half_life", 0.3, 4, log=True),
        }
        for table in config["tables"]:
            settings[f"tables.{table}.dim"] = trial.suggest_int(f"{table}.dim", 16, 64, step=16)
            settings[f"tables.{table}.half_life"] = trial.suggest_float(f"{table}.half_life", 0.1, 4, log=True)
        trial.set_user_attr("settings", settings)
        shortened = {"train.epochs": args.epochs} if args.epochs else {}
        with tempfile.TemporaryDirectory() as run:
            metrics = din.train(args.config, run, data=args.data, set=settings | shortened).metrics
        if metrics["valid"] is None:
            raise SystemExit(f"{args.config} has no validation rows. Give it data.valid or data.valid_fraction.")
        return metrics["valid"]["auc"]

    args.output.mkdir(parents=True, exist_ok=True)
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(args.output / "study.log")))
    study = optuna.create_study(storage=storage, study_name="din", direction="maximize", load_if_exists=True)
    study.optimize(valid_auc, args.trials, catch=din.RunError)  # a rate may be too high to train with
    best = study.best_trial.user_attrs["settings"]
    print(shlex.join(word for key, value in best.items() for word in ("--set", f"{key}={value:.3g}")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--epochs", type=int, help="of each trial, in place of the config's")
    main(parser.parse_args())
