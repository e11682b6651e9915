#!/usr/bin/env python3
"""din beside its fastest peers: XLA for training, and OpenVINO and ONNX Runtime for ranking.

    peers.py build/bin SAMPLES_DIR [--kuairand DIR] [--jobs training long tasks ranking]

The contestants take turns, and each line has their medians. XLA takes all the cores, and so does din's training.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import din
import multitask
import serving
import xla
from engine import bench_engine, call, make_config
from rank_peers import ranking_calls
from samples import TABLES, Samples, Vocabs
from timing import seconds_in_turn


def report(job: str, args: argparse.Namespace, contestants: Mapping[str, Callable[[], float]]) -> None:
    rounds = [{name: rate() for name, rate in contestants.items()} for _ in range(args.rounds)]
    rates = {name: median(one[name] for one in rounds) for name in contestants}
    ours = rates.pop("din")
    peers = ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
    print(f"| {job} | {ours:,.0f} | {peers} | {ours / max(rates.values()):.1f} |", flush=True)


def race_xla(job: str, args: argparse.Namespace, config: dict, peer: xla.Learner, work: Path) -> None:
    (work / "race.json").write_text(json.dumps(config))
    ours = partial(bench_engine, args.bin, work / "race.json", "--device=cpu", "--seconds", args.seconds)
    report(job, args, {"din": ours, "XLA": partial(peer.rate, args.seconds)})


def race_histories(args: argparse.Namespace, data: Path, length: int, sizes: list[int], work: Path) -> None:
    vocabs: Vocabs = {name: {} for name in TABLES}
    samples = Samples(data / "train.tsv", vocabs, grow=True, max_length=length)
    for kind, size in ((kind, size) for kind in args.model for size in sizes):
        config = make_config(data.resolve(), {"type": kind}, {}, {"batch_size": size})
        config["histories"][0]["max_length"] = length
        peer = xla.history_learner(kind, samples, vocabs, size, 20 if length <= 100 else 2)
        race_xla(f"{kind.upper()}, batch {size}, {samples.lengths.mean():,.0f} events", args, config, peer, work)


def race_long_histories(args: argparse.Namespace, work: Path) -> None:
    rows = {"train_rows": 512, "mean_length": 1_000_000, "max_length": 1000}
    settings = f"--set=data.synthetic={json.dumps(rows)}", "--set=histories.0.max_length=1000"
    call(args.bin / "din_synth", "--config=synthetic.json", *settings, "--output", work / "long")
    race_histories(args, work / "long", 1000, [128], work)


def race_tasks(args: argparse.Namespace, work: Path) -> None:
    multitask.write_splits(args.kuairand, work)
    rows = pd.read_csv(work / "train.csv")
    ids = np.stack([pd.factorize(rows[name], use_na_sentinel=False)[0] for name in multitask.FEATURES], 1)
    ids += np.cumsum([0, *(ids.max(0)[:-1] + 1)])
    labels = rows.assign(play_ms=np.log1p(rows["play_ms"]))[[task["name"] for task in multitask.TASKS]]
    peer = xla.tasks_learner(ids, labels.to_numpy("float32"), 512, 40)
    race_xla("Five tasks of KuaiRand, batch 512", args, multitask.make_config(work, multitask.TASKS), peer, work)


def race_ranking(args: argparse.Namespace, work: Path) -> None:
    """din is called from Python with raw ids, and sorts out the best ten. The peers get row numbers, and only score."""

    def calls_a_second(action: Callable[[], object]) -> float:
        return 1 / median(seconds_in_turn(40, {"": action})[""])

    for events in 100, 10:
        folder = Path(tempfile.mkdtemp(dir=work))
        serving.train_model(args.bin, folder, events)
        log = din.load(folder / "run", device="cpu", threads=1).open_log(
            folder / "events.csv", items=folder / "items.csv"
        )
        calls: dict[str, Callable[[], object]] = {
            "din": partial(log.rank, "u0", serving.CANDIDATES, 10),
            **ranking_calls(len(serving.CANDIDATES), events),
        }
        rates = {name: partial(calls_a_second, action) for name, action in calls.items()}
        report(f"Ranking {len(serving.CANDIDATES)} candidates, {events} events", args, rates)


def main(args: argparse.Namespace, work: Path) -> None:
    print("| Job | din | Peers | Over the fastest |\n|---|---|---|---|")
    if "training" in args.jobs:
        race_histories(args, args.samples, 100, args.batch_size, work)
    if "long" in args.jobs:
        race_long_histories(args, work)
    if "tasks" in args.jobs and args.kuairand:
        race_tasks(args, work)
    if "ranking" in args.jobs:
        race_ranking(args, work)


if __name__ == "__main__":
    jobs = ["training", "long", "tasks", "ranking"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--kuairand", type=Path, help="the log for the job with five tasks")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--model", nargs="+", choices=["din", "dien"], default=["din", "dien"])
    parser.add_argument("--batch-size", type=int, nargs="+", default=[128, 1024])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each contestant in each round")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
