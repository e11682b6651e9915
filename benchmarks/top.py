#!/usr/bin/env python3
"""Measures recommending from the whole catalogue. It needs the standard library only.

top.py build/bin --log DIR [--seeds 1 2 3] [--init=FLAG]...   # din_init's recipe on events.csv and items.csv
top.py build/bin --items 250000 1000000                  # the search's time and memory, on invented catalogues
"""

import argparse
import csv
import json
import math
import tempfile
from collections import defaultdict
from pathlib import Path

from raw_log import run


def check_lists(programs: Path, data: Path, work: Path) -> None:
    """Works the figures out from the written lists alone, with each user's last event held back."""
    clicks = defaultdict(list)
    with (data / "events.csv").open() as file:
        for event in sorted(csv.DictReader(file), key=lambda event: int(event["time"])):
            clicks[event["user"]].append((event["item"], event["time"]))
    lines = (f"{user},{item},{time}" for user, own in clicks.items() for item, time in own[:-1])
    (work / "past.csv").write_text("\n".join(["user,item,time", *lines]))
    files = "--events", work / "past.csv", "--items", data / "items.csv", "--output", work / "top.csv"
    seconds, _ = run(programs / "din_score", "--model", work / "run", *files, "--top=10", "--exclude-seen")
    gains = []
    with (work / "top.csv").open() as file:
        for line in csv.DictReader(file):
            *seen, last = (item for item, _ in clicks[line["user"]])
            assert line["item"] not in seen
            gains += [1 / math.log2(1 + int(line["rank"]))] * (line["item"] == last)
    hits, ndcg = len(gains) / len(clicks), sum(gains) / len(clicks)
    print(f"  from the lists, in {seconds:.1f} s: hr@10 {hits:.4f}, ndcg@10 {ndcg:.4f}", flush=True)


def measure_recipe(args: argparse.Namespace, work: Path) -> None:
    files = "--events", args.log / "events.csv", "--items", args.log / "items.csv"
    run(args.bin / "din_init", *files, "--output", work / "log.json", *args.init)
    for seed in args.seeds:
        seconds, _ = run(
            args.bin / "din_train",
            "--config",
            work / "log.json",
            "--output",
            work / "run",
            "--force",
            f"--set=train.seed={seed}",
        )
        metrics = json.loads((work / "run/metrics.json").read_text())
        print(f"seed {seed}, in {seconds:.0f} s, epoch {metrics['best_epoch']}")
        for name, figures in ({split: metrics[split] for split in ("valid", "test")} | metrics["ranking"]).items():
            if isinstance(figures, dict):
                print(f"  {name}:", json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4)))
        check_lists(args.bin, args.log, work)


def measure_search(programs: Path, counts: list[int], work: Path) -> None:
    """One model ranks each catalogue for 2,048 users. All but its first 2,000 items are new to it."""
    lines = (f"u{user},i{(7 * user + 3 * at) % 2000},{at}" for user in range(2048) for at in range(8))
    (work / "events.csv").write_text("\n".join(["user,item,time", *lines]))
    files = "--events", work / "events.csv", "--items", work / "items.csv"
    for count in 2000, *counts:
        (work / "items.csv").write_text("\n".join(["item,brand", *(f"i{item},b{item % 997}" for item in range(count))]))
        if not (work / "run").exists():
            run(programs / "din_init", *files, "--no-ranker", "--output", work / "log.json")
            settings = "tables.item.dim=64", "tables.brand.dim=64", "train.epochs=1"
            run(
                programs / "din_train",
                "--config",
                work / "log.json",
                "--output",
                work / "run",
                *(f"--set={one}" for one in settings),
            )
            continue
        seconds, peak = run(
            programs / "din_score", "--model", work / "run", *files, "--top=10", "--output", work / "top.csv"
        )
        print(f"{count:,} items: {seconds:.1f} s and {peak} MiB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--init", action="append", default=[], help="another flag for din_init")
    parser.add_argument("--items", type=int, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.log:
            measure_recipe(arguments, Path(folder))
        else:
            measure_search(arguments.bin, arguments.items or [250_000, 1_000_000], Path(folder))
