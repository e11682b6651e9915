#!/usr/bin/env python3
"""Times /rank over the catalogue on loopback for users with 200 events, with din_init's config for each encoder.

encoder_latency.py build/bin MOVIELENS
"""

import argparse
import csv
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from feed import start_server
from raw_log import run

RECIPES = {"pooling": ["--encoder=pooling", "--no-ranker"], "sequence": ["--encoder=sequence"]}


def main(programs: Path, events: Path, work: Path, servers: ExitStack) -> None:
    with events.open() as file:
        counts = Counter(row["user"] for row in csv.DictReader(file))
    users = [user for user, count in counts.items() if 190 <= count <= 210]
    posts = {}
    for name, flags in RECIPES.items():
        config = work / f"{name}.json"
        run(programs / "din_init", "--events", events, *flags, "--output", config)
        run(programs / "din_train", "--config", config, "--output", work / name, "--set=train.steps=20")
        posts[name] = start_server(servers, programs, "--model", work / name, "--events", events)
    for turn in "a new history", "an unchanged one":
        seconds: dict[str, list[float]] = {name: [] for name in posts}
        for user in users:
            for name, post in posts.items():
                began = time.perf_counter()
                post("/rank", {"user": user, "exclude_seen": True})
                seconds[name].append(time.perf_counter() - began)
        pooling, sequence = (1000 * median(own) for own in seconds.values())
        print(f"{turn}: {pooling:.3f} ms pooled, {sequence:.3f} ms with the sequence, {sequence / pooling:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("log", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        main(args.bin, args.log / "events.csv", Path(folder), stack)
