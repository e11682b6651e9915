#!/usr/bin/env python3
"""Measures the way from a raw log to scores. It needs the standard library only.

raw_log.py build/bin --kuairand DIR      # the recipe's figures and time, and training from the log and from its rows
raw_log.py build/bin --events 2000000 20000000      # time, memory and the store's size, on invented logs
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
LABELS = ["click", "long_view", "like", "profile"]


def run(*command: object) -> tuple[float, int]:
    """Returns the seconds, and the peak of the memory that is no mapped file, in MiB."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen([str(word) for word in command], stdout=log, stderr=log) as process:
            while process.poll() is None:
                if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                    peak = max(peak, int(found[1]) // 1024)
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
        print(f"{label}: AUC {own['auc']:.4f}, GAUC {own['gauc']:.4f}, log loss {own['logloss']:.4f}")
    print(f"the item's rate so far: AUC {metrics['item_rate_auc']['test']:.4f}")
    print("din_init {:.1f} s, din_train {:.1f} s, din_score {:.1f} s".format(*seconds), flush=True)

    run(programs / "din_prepare", "--config", config, "--output", work / "rows", "--output-format=parquet")
    for _ in range(2):
        for name, own_config in ("log", config), ("rows", work / "rows/config.json"):
            bench = [str(programs / "din_bench"), f"--config={own_config}", "--seconds=3", "--no-scoring", "--json"]
            figures = json.loads(subprocess.run(bench, capture_output=True, check=True).stdout)
            print(f"training from the {name}: {figures['samples_per_second']:,.0f} rows/s", flush=True)


def measure_scale(programs: Path, events: int, work: Path) -> None:
    run(ROOT / "examples/invent_log.sh", work, events)
    files = "--events", work / "events.csv", "--items", work / "items.csv"
    first = run(programs / "din_init", *files, "--label=click", "--label=like", "--output", work / "log.json")
    # The held-out rows are the last hour's, so that the run's time is that of making the rows.
    settings = "train.steps=1", "data.valid_from=2024-03-14T23:00", "report.importance_rows=0"
    rows = run(
        programs / "din_train",
        "--config",
        work / "log.json",
        "--output",
        work / "run",
        *(f"--set={one}" for one in settings),
    )
    store = sum(path.stat().st_size for path in work.glob(".din-events-*")) / (work / "events.csv").stat().st_size
    print(
        f"{events:,} events: din_init {first[0]:.1f} s and {first[1]} MiB, din_train up to its first step "
        f"{rows[0]:.1f} s and {rows[1]} MiB, the store {store:.2f} times the log",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--kuairand", type=Path)
    parser.add_argument("--events", type=int, nargs="+", default=[])
    args = parser.parse_args()
    if args.kuairand:
        with tempfile.TemporaryDirectory() as folder:
            measure_kuairand(args.bin, args.kuairand, Path(folder))
    for count in args.events:
        with tempfile.TemporaryDirectory() as folder:
            measure_scale(args.bin, count, Path(folder))
