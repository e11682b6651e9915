#!/usr/bin/env python3
"""Measures din_update on KuaiRand, day by day from its fifth, beside training from scratch each night and never.

updates.py build/bin KUAIRAND            # the tasks, by the next day's click AUC
updates.py build/bin KUAIRAND --clicks   # the clicks alone, by the next day's NDCG@10
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from statistics import mean

from two_stages import LABELS, read_rows

DAYS = [date(2022, 4, 29) + timedelta(day) for day in range(11)]


def call(*command: object) -> subprocess.CompletedProcess[str]:
    """The status 3 is a verdict, and no failure."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise SystemExit(done.stderr)
    return done


def log_flags(data: Path, work: Path, has_only_clicks: bool) -> tuple[list[str], list[str]]:
    """Returns the flags for the files, and those for the columns' roles."""
    if has_only_clicks:
        clicks = [row for row in read_rows(data / "events.csv.gz") if row["click"] == "1"]
        lines = ["user,item,time", *("{user},{item},{time}".format(**row) for row in clicks)]
        (work / "clicks.csv").write_text("\n".join(lines))
        return [f"--events={work / 'clicks.csv'}", f"--items={data / 'items.csv'}"], []
    names = {"events": "events.csv.gz", "items": "items.csv", "users": "users.csv", "earlier": "earlier.csv.gz"}
    roles = [*(f"--label={label}" for label in LABELS), "--value=play_ms", "--keep=tab"]
    return [f"--{flag}={data / name}" for flag, name in names.items()], roles


def measure(programs: Path, data: Path, work: Path, has_only_clicks: bool) -> None:
    files, roles = log_flags(data, work, has_only_clicks)
    config = work / "config.json"
    call(programs / "din_init", *files, *roles, f"--as-of={DAYS[0]}", "--output", config)

    def update(folder: str, day: date) -> tuple[float, int]:
        began = time.perf_counter()
        done = call(programs / "din_update", "--config", config, "--output", work / folder, f"--as-of={day}")
        return time.perf_counter() - began, done.returncode

    def next_day(other: str, day: date) -> tuple[float, float]:
        models = work / "updated/current", work / other / "current"
        period = f"--since={day}", f"--as-of={day + timedelta(1)}"
        compared = json.loads(call(programs / "din_compare", *models, *files, *period, "--json").stdout)
        figure = compared["ndcg@10" if has_only_clicks else "auc"]
        return figure["first"], figure["second"]

    update("never", DAYS[0])
    shutil.copytree(work / "never", work / "updated", symlinks=True)
    print("model of     updated  scratch    never   seconds: update  scratch")
    figures = []
    for day in DAYS[1:-1]:
        seconds, status = update("updated", day)
        from_scratch, _ = update(f"scratch-{day}", day)
        figures.append((*next_day(f"scratch-{day}", day), next_day("never", day)[1]))
        line = "".join(f"{figure:9.4f}" for figure in figures[-1])
        print(f"{day} {line}{seconds:18.1f}{from_scratch:9.1f}{'  kept' if status else ''}", flush=True)
    print("mean       " + "".join(f"{mean(column):9.4f}" for column in zip(*figures, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("kuairand", type=Path)
    parser.add_argument("--clicks", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments.bin, arguments.kuairand.resolve(), Path(folder), arguments.clicks)
