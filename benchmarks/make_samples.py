#!/usr/bin/env python3
"""Turn events.csv and items.csv into train, valid and test files in the DIEN layout.

    make_samples.py FOLDER OUT_DIR

FOLDER holds events.csv (user, item, time) and items.csv (item, category).
Each event after a user's first gives one positive row and one negative row with the same history.
A user's last event goes to test, the one before it to valid, the rest to train.
Negatives are drawn by training popularity, so an item's popularity alone scores about 0.5 AUC.
Needs the standard library only.
"""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path

MAX_HISTORY = 100


def read_clicks(folder: Path) -> dict[str, list[str]]:
    events = defaultdict(list)
    with open(folder / "events.csv", newline="") as file:
        for row in csv.DictReader(file):
            events[row["user"]].append((int(row["time"]), row["item"]))
    return {user: [item for _, item in sorted(rows, key=lambda r: r[0])] for user, rows in events.items()}


def make_samples(folder: Path, out: Path, seed: int = 0) -> None:
    with open(folder / "items.csv", newline="") as file:
        category = defaultdict(str, {row["item"]: row["category"] for row in csv.DictReader(file)})
    clicks = read_clicks(folder)
    pool = [item for items in clicks.values() for item in items[:-2]]
    rng = random.Random(seed)
    lines: dict[str, list[str]] = {"train": [], "valid": [], "test": []}
    for user, items in clicks.items():
        clicked = set(items)
        for at in range(1, len(items)):
            split = {len(items) - 1: "test", len(items) - 2: "valid"}.get(at, "train")
            history = items[max(0, at - MAX_HISTORY) : at]
            tail = "\x02".join(history) + "\t" + "\x02".join(category[item] for item in history)
            while (negative := pool[int(rng.random() * len(pool))]) in clicked:
                pass
            for label, item in ((0, negative), (1, items[at])):
                lines[split].append(f"{label}\t{user}\t{item}\t{category[item]}\t{tail}\n")
    out.mkdir(parents=True, exist_ok=True)
    for split, rows in lines.items():
        (out / f"{split}.tsv").write_text("".join(rows))
        print(f"{out / split}.tsv: {len(rows)} rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    make_samples(args.folder, args.out, args.seed)
