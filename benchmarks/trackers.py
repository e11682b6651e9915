#!/usr/bin/env python3
"""Measures joins and late outcomes on invented logs. It needs the standard library only.

trackers.py build/bin --lines 2000000 20000000    # the wait for the first step, with clicks on their own lines and flat
trackers.py build/bin --purchases 1 2 3           # the predicted rate of purchases that take days, for those seeds
"""

import argparse
import csv
import os
import random
import tempfile
from pathlib import Path

from raw_log import reach_first_step, run

START, DAY = 1_709_251_200, 86_400


def write_twins(lines: int, folder: Path) -> None:
    """A fifth of the impressions get a click. Both files have the same ids and times."""
    draw, impressions = random.Random(1), lines * 5 // 6
    with (folder / "flat.csv").open("w") as flat, (folder / "lines.csv").open("w") as own:
        flat.write("id,user,item,time,click,click_time\n")
        own.write("id,user,item,time,click\n")
        for number in range(impressions):
            keys = f"e{number},u{draw.randrange(impressions // 40)},i{int(50_000 * draw.random() ** 2)}"
            shown = START + 14 * DAY * number // impressions
            own.write(f"{keys},{shown},0\n")
            if draw.random() < 0.2:
                clicked = shown + draw.randrange(1, 120)
                own.write(f"{keys},{clicked},1\n")
                flat.write(f"{keys},{shown},1,{clicked}\n")
            else:
                flat.write(f"{keys},{shown},0,\n")


def measure_join(programs: Path, lines: int, folder: Path) -> None:
    write_twins(lines, folder)
    for name, log, flags in [
        ("flat, without the clicks' times", "flat.csv", ["--known-at=click=time"]),
        ("flat", "flat.csv", []),
        ("joined", "lines.csv", ["--event-id=id"]),
    ]:
        with tempfile.TemporaryDirectory() as work:
            os.sync()
            config = Path(work, "log.json")
            init = run(programs / "din_init", "--events", folder / log, "--label=click", *flags, "--output", config)
            train = reach_first_step(programs, Path(work))
        print(f"{lines:,} lines, {name}: {init[0] + train[0]:.1f} s and {max(init[1], train[1])} MiB", flush=True)


def measure_purchases(programs: Path, seed: int, work: Path) -> None:
    """The log has 30 days, and what was known at their end. A purchase takes two days on average."""
    draw, rows, end = random.Random(seed), 300_000, START + 30 * DAY

    def shown() -> tuple[int, int, float]:
        user, item = draw.randrange(3000), draw.randrange(400)
        return user, item, 0.25 if user % 4 == item % 4 else 0.02 + item % 5 / 100

    with (work / "events.csv").open("w") as file:
        file.write("user,item,time,buy,buy_time\n")
        for number in range(rows):
            (user, item, chance), time = shown(), START + 30 * DAY * number // rows
            bought = time + int(draw.expovariate(1 / (2 * DAY))) if draw.random() < chance else end
            file.write(f"u{user},i{item},{time},{f'1,{bought}' if bought < end else '0,'}\n")
    (work / "items.csv").write_text("\n".join(["item,shelf", *(f"i{item},s{item % 4}" for item in range(400))]))
    new = [shown() for _ in range(50_000)]
    (work / "pairs.csv").write_text("\n".join(["user,item,time", *(f"u{user},i{item},{end}" for user, item, _ in new)]))
    files = "--events", work / "events.csv", "--items", work / "items.csv"
    for name, flags in ("by default", []), ("without a window", ["--window=buy=0s"]):
        run(programs / "din_init", *files, "--label=buy", *flags, "--output", work / "log.json", "--force")
        run(programs / "din_train", "--config", work / "log.json", "--output", work / "run", "--force")
        scores = work / "scores.csv"
        run(programs / "din_score", "--model", work / "run", *files, "--pairs", work / "pairs.csv", "--output", scores)
        with scores.open() as file:
            predicted = sum(float(row["score"]) for row in csv.DictReader(file))
        print(f"seed {seed}, {name}: {predicted / sum(chance for *_, chance in new):.3f} of the true rate", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--lines", type=int, nargs="+", default=[])
    parser.add_argument("--purchases", type=int, nargs="+", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for count in arguments.lines:
            measure_join(arguments.bin, count, Path(scratch))
        for number in arguments.purchases:
            measure_purchases(arguments.bin, number, Path(scratch))
