#!/usr/bin/env python3
"""Takes din_init's configs from the raw log to scores on a GPU, and holds the results to those of the CPU.

    whole_runs.py build/bin --kuairand DIR --beauty DIR [--timeline build/benchmarks/libdin_timeline.so]

It fails unless every operation runs on tensor cores, each test AUC and NDCG is within the tolerance of the CPU's run,
and the GPU's model scores alike on both. It needs the standard library only.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LABELS = ["click", "long_view", "like", "profile"]
# These two are the limits that docs/reference/commands.md states.
SCORE_TOLERANCE = 0.01
LEAST_SHARED_ITEMS = 0.99


class Log(NamedTuple):
    name: str
    files: list[str]
    roles: list[str]  # for din_init
    wanted: list[str]  # for din_score


def kuairand(data: Path) -> Log:
    names = {"events": "events.csv.gz", "items": "items.csv", "users": "users.csv", "earlier": "earlier.csv.gz"}
    roles = [*(f"--label={label}" for label in LABELS), "--value=play_ms", "--keep=tab"]
    splits = ["--valid-from=2022-05-03", "--test-from=2022-05-05"]
    return Log(
        "KuaiRand", [f"--{flag}={data / name}" for flag, name in names.items()], roles + splits, ["--since=2022-05-05"]
    )


def beauty(data: Path) -> Log:
    return Log(
        "Beauty",
        [f"--events={data / 'events.csv'}", f"--items={data / 'items.csv'}"],
        [],
        ["--top=10", "--exclude-seen"],
    )


def run(title: str, *command: object, environment: dict[str, str] | None = None) -> list[str]:
    """Prints the command's time, and returns the lines in which it says which kernels it runs."""
    began = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, env=environment)
    if done.returncode:
        raise SystemExit(f"{done.stderr[-3000:]}{title} exited with {done.returncode}")
    print(f"  {title}: {time.perf_counter() - began:.1f} s", flush=True)
    return [line for line in done.stderr.splitlines() if line.startswith("kernels:")]


def figures_of(model: Path) -> dict[str, float]:
    test = json.loads((model / "metrics.json").read_text())["test"]
    if "tasks" in test:
        return {f"{label} AUC": test["tasks"][label]["auc"] for label in LABELS}
    return {"NDCG@10": test["ndcg@10"]}


def scores_agree(on_device: Path, on_cpu: Path) -> bool:
    ours, theirs = (list(csv.DictReader(path.read_text().splitlines())) for path in (on_device, on_cpu))
    if "rank" in ours[0]:
        lists = [{(line["user"], line["item"]): float(line["score"]) for line in lines} for lines in (ours, theirs)]
        gaps = [abs(score - lists[1][pair]) for pair, score in lists[0].items() if pair in lists[1]]
        shared = len(gaps) / len(theirs)
        print(f"  the lists share {shared:.2%} of their items")
    else:
        columns = [f"score_{label}" for label in LABELS]
        gaps = [abs(float(a[name]) - float(b[name])) for a, b in zip(ours, theirs, strict=True) for name in columns]
        shared = 1
    print(f"  one model's scores on both differ by {sum(gaps) / len(gaps):.6f} in the mean and {max(gaps):.6f} at most")
    return max(gaps) <= SCORE_TOLERANCE and shared >= LEAST_SHARED_ITEMS


def check(args: argparse.Namespace, log: Log, work: Path) -> bool:
    print(log.name)
    config = work / "log.json"
    run("din_init", args.bin / "din_init", *log.files, *log.roles, "--output", config)

    def train(title: str, device: str, output: str, environment: dict[str, str] | None = None) -> list[str]:
        flags = [
            "--config",
            config,
            "--device",
            device,
            "--output",
            work / output,
            *(f"--set={one}" for one in args.set),
        ]
        return run(title, args.bin / "din_train", *flags, environment=environment)

    def score(device: str) -> list[str]:
        flags = [
            "--model",
            work / "run",
            *log.files,
            *log.wanted,
            "--device",
            device,
            "--output",
            work / f"{device}.csv",
        ]
        return run(f"din_score on {device}", args.bin / "din_score", *flags)

    kernels = [train(f"din_train on {args.device}", args.device, "run"), score(args.device)]
    if args.device == "cpu":
        return bool(figures_of(work / "run"))
    print(*(f"  {line}" for line in kernels[0]), sep="\n")
    passes = all(lines and all("tensor" in line and "general" not in line for line in lines) for lines in kernels)

    if args.timeline:
        timeline = args.timelines / f"timeline-{log.name.lower()}.txt"
        watched = os.environ | {"CUDA_INJECTION64_PATH": str(args.timeline.resolve()), "TIMELINE": str(timeline)}
        train("din_train again, for the timeline", args.device, "again", watched)
        print(
            *(f"  {line}" for line in timeline.read_text().splitlines() if line.startswith(("busy", "the median"))),
            sep="\n",
        )
        repeats = len({(work / name / "model/weights.safetensors").read_bytes() for name in ("run", "again")}) == 1
        print(f"  the two runs' weights {'are the same bytes' if repeats else 'DIFFER'}")
        passes &= repeats

    score("cpu")
    passes &= scores_agree(work / f"{args.device}.csv", work / "cpu.csv")
    train("din_train on cpu", "cpu", "cpu")
    on_cpu = figures_of(work / "cpu")
    for name, figure in figures_of(work / "run").items():
        is_close = abs(figure - on_cpu[name]) <= args.tolerance
        verdict = "within" if is_close else "BEYOND"
        print(f"  {name}: {figure:.4f}, the CPU's {on_cpu[name]:.4f}, {verdict} {args.tolerance}")
        passes &= is_close
    return passes


def main(args: argparse.Namespace) -> bool:
    verdicts = []
    for describe, data in (kuairand, args.kuairand), (beauty, args.beauty):
        with tempfile.TemporaryDirectory() as work:
            verdicts += [check(args, describe(data), Path(work))] if data else []
    return bool(verdicts) and all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--kuairand", type=Path)
    parser.add_argument("--beauty", type=Path)
    parser.add_argument("--timeline", type=Path, help="the library from timeline.cc")
    parser.add_argument("--timelines", type=Path, default=Path(), help="the folder for what it writes")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed on to din_train")
    parser.add_argument("--device", default="cuda", help="with cpu it only runs the commands")
    parser.add_argument("--tolerance", type=float, default=0.002)
    raise SystemExit(0 if main(parser.parse_args()) else 1)
