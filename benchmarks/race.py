#!/usr/bin/env python3
"""Training speed of the engine over that of the best PyTorch baseline, on the same rows, model, batch and threads.

    race.py build/bin SAMPLES_DIR --model din dien --batch-size 128 1024 [--at-least 6 3]

Each side times its steps inside its own process, after a warm-up. The best round counts, since noise on a shared
machine only ever slows a run. On a GPU there are four baselines, packed or padded and eager or compiled. Each figure
is printed at once, and the baselines that compile come last.
"""

import argparse
import json
import multiprocessing
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

import train
from engine import bench_engine, make_config, train_engine
from padded import PaddedLearner
from samples import TABLES, Samples, Vocabs
from timing import stepping_rate


class Baseline(NamedTuple):
    name: str
    learner: type
    compiles: bool


BASELINES = [
    Baseline("packed", train.Learner, False),
    Baseline("padded in bfloat16", PaddedLearner, False),
    Baseline("padded in bfloat16, compiled", PaddedLearner, True),
    Baseline("packed, compiled", train.Learner, True),
]


def engine_rate(args: argparse.Namespace, model: str, batch_size: int) -> float:
    """Trains for an epoch first, so that an engine which is fast and learns nothing cannot win."""
    loop = {"epochs": 1, "batch_size": batch_size, "precision": args.precision}
    config = make_config(args.samples.resolve(), {"type": model}, {"type": "adam"}, loop)
    config["data"]["test"] = "test.tsv"
    flags = "--device", args.device, "--threads", args.threads
    with tempfile.TemporaryDirectory() as work:
        train_engine(args.bin, config, Path(work) / "run", *flags)
        auc = json.loads((Path(work) / "run/metrics.json").read_text())["test"]["auc"]
        if auc < args.least_auc:
            raise SystemExit(f"the engine did not learn: test AUC {auc:.4f} for {model} at batch {batch_size}")
        config_file = Path(work) / "run.json"
        return max(bench_engine(args.bin, config_file, *flags, "--seconds", args.seconds) for _ in range(args.rounds))


def time_baseline(
    args: argparse.Namespace, baseline: Baseline, model: str, batch_size: int, rows: tuple[Samples, Vocabs], rate: Any
) -> None:
    """Runs in a process of its own, and leaves its best round in the shared number `rate`."""
    flags = f"--model {model} --batch-size {batch_size} --threads {args.threads} --device {args.device} --user"
    options = train.parse([str(args.samples), *flags.split(), *["--compile"] * baseline.compiles])
    step = baseline.learner(options, *rows).step
    wait = (lambda: None) if args.device == "cpu" else torch.cuda.synchronize
    for _ in range(5):  # the first steps compile, and capture the graph
        stepping_rate(step, len(rows[0]), batch_size, args.seconds / 10, wait)
    for _ in range(args.rounds):
        rate.value = max(rate.value, stepping_rate(step, len(rows[0]), batch_size, args.seconds, wait))


def race(args: argparse.Namespace, model: str, batch_size: int, rows: tuple[Samples, Vocabs]) -> float | None:
    """Returns the engine's speed over the best baseline's, or None if a baseline failed and might have been better."""
    title = f"{model}, batch {batch_size}:"
    ours = engine_rate(args, model, batch_size)
    print(f"{title} engine in {args.precision}: {ours:,.0f} samples/s", flush=True)
    forking = multiprocessing.get_context("fork")  # the child gets the parsed rows, and this process never opens a GPU
    best, failed = 0.0, False
    for baseline in BASELINES[:1] if args.device == "cpu" else BASELINES:
        rate = forking.Value("d", 0.0, lock=False)
        process = forking.Process(target=time_baseline, args=(args, baseline, model, batch_size, rows, rate))
        process.start()
        process.join(args.limit)
        timed_out = process.is_alive()
        process.kill()
        process.join()
        if rate.value > 0:
            outcome = f"{rate.value:,.0f} samples/s"
        elif timed_out:
            outcome = f"no figure within {args.limit:.0f} s"
            failed |= not baseline.compiles
        else:
            outcome = f"FAILED with status {process.exitcode}"
            failed = True
        print(f"{title} PyTorch, {baseline.name}: {outcome}", flush=True)
        best = max(best, rate.value)
    if failed:
        return None
    print(f"{title} {ours / best:.2f}x the best baseline", flush=True)
    return ours / best


def main(args: argparse.Namespace) -> bool:
    vocabs: Vocabs = {name: {} for name in TABLES}
    rows = Samples(args.samples / "train.tsv", vocabs, grow=True), vocabs
    goals = dict(zip(args.batch_size, args.at_least))
    ratios = [(size, race(args, model, size, rows)) for model in args.model for size in args.batch_size]
    return all(ratio is not None and ratio >= goals.get(size, 0) for size, ratio in ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", choices=["dnn", "din", "dien"], nargs="+", default=["din"])
    parser.add_argument("--batch-size", type=int, nargs="+", default=[128, 1024])
    parser.add_argument("--at-least", type=float, nargs="+", default=[], help="exit 1 below these ratios")
    parser.add_argument("--least-auc", type=float, default=0.72, help="after an epoch; the default suits Beauty")
    parser.add_argument("--precision", default="fp32", help="the engine's train.precision")
    parser.add_argument("--seconds", type=float, default=3.0, help="the length of a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=300.0, help="the seconds that each baseline may take in all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    raise SystemExit(0 if main(parser.parse_args()) else 1)
