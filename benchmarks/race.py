#!/usr/bin/env python3
"""Training speed of the engine over that of the PyTorch baseline: same rows, model, batch and threads, taken in turns.

    race.py build/bin SAMPLES_DIR --model dien --batch-size 128 1024 [--at-least 6 3]

The engine is timed from outside: a longer run less a run of one epoch, so that reading and scoring cancel.
Each side's best round counts, since noise on a shared machine only ever slows a run.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import train
from engine import make_config, train_engine

LEAST_AUC = 0.72  # the baseline passes this within one epoch on the Beauty samples


def engine_seconds(args: argparse.Namespace, batch_size: int, epochs: int, rows: int) -> float:
    loop = {"epochs": epochs, "batch_size": batch_size}
    config = make_config(args.samples.resolve(), {"type": args.model}, {"type": "adam"}, loop)
    config["data"]["test"] = "test.tsv"
    with tempfile.TemporaryDirectory() as work:
        began = time.perf_counter()
        train_engine(args.bin, config, Path(work) / "run", "--device", args.device, "--threads", args.threads)
        seconds = time.perf_counter() - began
        metrics = json.loads((Path(work) / "run" / "metrics.json").read_text())
    if metrics["steps"] != (steps := epochs * -(-rows // batch_size)):
        raise SystemExit(f"the timed run took {metrics['steps']} steps of {steps} at batch {batch_size}")
    if epochs == 1 and (auc := metrics["test"]["auc"]) < LEAST_AUC:
        raise SystemExit(f"the timed run did not learn: test AUC {auc:.4f} at batch {batch_size}")
    return seconds


def baseline_rate(args: argparse.Namespace, batch_size: int) -> float:
    flags = f"--model {args.model} --batch-size {batch_size} --threads {args.threads}"
    flags += f" --device {args.device} --user --seconds 3"
    ways = [flags] if args.device == "cpu" else [flags, f"{flags} --compile"]
    return max(train.main(train.parse([str(args.samples), *way.split()]))["samples_per_second"] for way in ways)


def main(args: argparse.Namespace) -> bool:
    ratios, extra = [], args.epochs or (1 if args.model == "dien" else 3)
    rows = (args.samples / "train.tsv").read_bytes().count(b"\n")
    for batch_size in args.batch_size:
        short, long, baseline = zip(
            *[
                (
                    engine_seconds(args, batch_size, 1, rows),
                    engine_seconds(args, batch_size, 1 + extra, rows),
                    baseline_rate(args, batch_size),
                )
                for _ in range(args.rounds)
            ]
        )
        ours, theirs = extra * rows / (min(long) - min(short)), max(baseline)
        ratios.append(ours / theirs)
        print(f"batch {batch_size}: engine {ours:,.0f} samples/s, PyTorch {theirs:,.0f}", flush=True)
    print(args.model, ", ".join(f"{ratio:.2f}x at batch {size}" for ratio, size in zip(ratios, args.batch_size)))
    return all(ratio >= goal for ratio, goal in zip(ratios, args.at_least))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", choices=["dnn", "din", "dien"], default="din")
    parser.add_argument("--batch-size", type=int, nargs="+", default=[128, 1024])
    parser.add_argument("--at-least", type=float, nargs="+", default=[], help="exit 1 below these ratios")
    parser.add_argument("--epochs", type=int, help="epochs that the engine is timed over; raise it on a GPU")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    raise SystemExit(0 if main(parser.parse_args()) else 1)
