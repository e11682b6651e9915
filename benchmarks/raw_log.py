#!/usr/bin/env python3
"""Measures the way from a raw log to scores. It needs the standard library only.

raw_log.py build/bin --kuairand DIR      # the recipe's figures and time, and training from the log and from its rows
raw_log.py build/bin --events 1000000 10000000 20000000      # the wait for the first step, on invented logs
raw_log.py build/bin --events 20000000 --baseline OLD/bin      # the same, beside another build
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

ROOT = Path(__file__).parents[1]
LABELS = ["click", "long_view", "like", "profile"]


def run(*command: object, until: Callable[[], bool] = lambda: False) -> tuple[float, int]:
    """Returns the seconds, and the peak of the memory that is no mapped file, in MiB. `until` ends the command."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen([str(word) for word in command], stdout=log, stderr=log) as process:
            while process.poll() is None:
                if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                    peak = max(peak, int(found[1]) // 1024)
                if until():
                    seconds = time.perf_counter() - began
                    process.kill()
                    return seconds, peak
                time.sleep(0.02)
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read())
    return time.perf_counter() - began, peak


def measure_kuairand(programs: Path, data: Path, work: Path) -> None:
    names = {"events": "events.csv.gz", "items": "items.csv", "users": "users.csv", "earlier": "earlier.csv.gz"}
    files = [f"--{flag}={data / name}" for flag, name in names.items()]
    roles = [*(f"--label={label}" for label in LABELS), "--value=play_ms", "--keep=tab"]
    config, model = work / "log.json", work / "run"
    seconds = [
        run(
            programs / "din_init",
            *files,
            *roles,
            "--valid-from=2022-05-03",
            "--test-from=2022-05-05",
            "--output",
            config,
        )[0],
        run(programs / "din_train", "--config", config, "--output", model)[0],
        run(programs / "din_score", "--model", model, *files, "--since=2022-05-05", "--output", work / "scores.csv")[0],
    ]
    metrics = json.loads((model / "metrics.json").read_text())
    for label in LABELS:
        own = metrics["test"]["tasks"][label]
        order = metrics["user_order"]["tasks"][label]["gauc"]
        print(f"{label}: AUC {own['auc']:.4f}, GAUC as of one time {order:.4f}, log loss {own['logloss']:.4f}")
    print(f"the item's rate so far: AUC {metrics['item_rate_auc']['test']:.4f}")
    print("din_init {:.1f} s, din_train {:.1f} s, din_score {:.1f} s".format(*seconds), flush=True)

    run(programs / "din_prepare", "--config", config, "--output", work / "rows", "--output-format=parquet")
    for _ in range(2):
        for name, own_config in ("log", config), ("rows", work / "rows/config.json"):
            bench = [str(programs / "din_bench"), f"--config={own_config}", "--seconds=3", "--no-scoring", "--json"]
            figures = json.loads(subprocess.run(bench, capture_output=True, check=True).stdout)
            print(f"training from the {name}: {figures['samples_per_second']:,.0f} rows/s", flush=True)


def reach_first_step(programs: Path, work: Path) -> tuple[float, int]:
    # A run of few steps writes a line about its first one into the journal.
    journal = work / "run/progress.jsonl"
    shutil.rmtree(work / "run", ignore_errors=True)
    return run(
        *(programs / "din_train", "--config", work / "log.json", "--output", work / "run", "--set=train.steps=100"),
        until=lambda: journal.exists() and '"event":"train"' in journal.read_text(),
    )


def first_wait(programs: Path, log: Path, work: Path) -> float:
    """Returns the seconds from the start of din_init to the end of din_train's first step, without a cache."""
    (work / "events").mkdir()
    (work / "events/1.csv").symlink_to(log / "events.csv")
    files = "--events", work / "events", "--items", log / "items.csv"
    os.sync()
    init = run(programs / "din_init", *files, "--label=click", "--label=like", "--output", work / "log.json")
    train = reach_first_step(programs, work)
    print(
        f"  {programs}: {init[0] + train[0]:.2f} s to the first step: din_init {init[0]:.2f} s and {init[1]} MiB, "
        f"din_train {train[0]:.2f} s and {train[1]} MiB",
        flush=True,
    )
    return init[0] + train[0]


def second_wait(programs: Path, log: Path, events: int, work: Path) -> float:
    """Returns the seconds that a second run takes to its first step. A third follows on a log that is 1% longer."""
    os.sync()  # A first run's training would have given the disk this time.
    again = reach_first_step(programs, work)[0]
    cache = sum(path.stat().st_size for path in work.glob(".din-*")) / (log / "events.csv").stat().st_size
    with (log / "events.csv").open() as lines, (work / "events/2.csv").open("w") as later:
        later.write(next(lines))
        for user, item, seconds, outcomes in (line.split(",", 3) for line in islice(lines, events // 100)):
            later.write(f"{user},{item},{int(seconds) + 14 * 86400},{outcomes}")
    grown = reach_first_step(programs, work)[0]
    print(f"  a second run {again:.2f} s, one on the grown log {grown:.2f} s, the cache {cache:.1f} times the log")
    return again


def measure_scale(programs: Path, baseline: Path | None, counts: list[int], logs: Path) -> None:
    firsts = []
    for events in counts:
        print(f"{events:,} events")
        log = logs.resolve() / str(events)
        if not (log / "events.csv").exists():
            run(ROOT / "examples/invent_log.sh", log, events)
        with tempfile.TemporaryDirectory() as work:
            firsts.append(first_wait(programs, log, Path(work)))
            second = second_wait(programs, log, events, Path(work))
        if len(firsts) > 1:
            print(f"  the first run takes {firsts[-1] / firsts[0]:.1f} times as long as on {counts[0]:,} events")
        if baseline:
            with tempfile.TemporaryDirectory() as work:
                old = first_wait(baseline, log, Path(work))
            print(f"  the first run takes {firsts[-1] / old:.1%} of the baseline's time, the second {second / old:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--kuairand", type=Path)
    parser.add_argument("--events", type=int, nargs="+", default=[])
    parser.add_argument("--baseline", type=Path, help="the programs of another build")
    parser.add_argument("--logs", type=Path, help="a folder that keeps the invented logs for the next time")
    args = parser.parse_args()
    if args.kuairand:
        with tempfile.TemporaryDirectory() as folder:
            measure_kuairand(args.bin, args.kuairand, Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        measure_scale(args.bin, args.baseline, args.events, args.logs or Path(folder))
