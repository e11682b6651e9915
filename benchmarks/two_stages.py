#!/usr/bin/env python3
"""Measures one model for both stages on KuaiRand, beside one of the tasks alone. It needs the standard library only.

two_stages.py build/bin KUAIRAND
"""

import argparse
import csv
import gzip
import json
import tempfile
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path

from raw_log import run

LABELS = "click", "long_view", "like", "profile"
TEST_FROM = "2022-05-05"
DAY = 86_400


def read_rows(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        return list(csv.DictReader(file))


def train(programs: Path, files: list[str], folder: Path, *flags: str) -> None:
    roles = [*(f"--label={label}" for label in LABELS), "--value=play_ms", "--keep=tab"]
    config = folder.with_suffix(".json")
    splits = "--valid-from=2022-05-03", f"--test-from={TEST_FROM}"
    run(programs / "din_init", *files, *roles, *splits, *flags, "--output", config)
    seconds, _ = run(programs / "din_train", "--config", config, "--output", folder)
    tasks = json.loads((folder / "metrics.json").read_text())["test"]["tasks"]
    areas = ", ".join(f"{label} {tasks[label]['auc']:.4f}" for label in LABELS)
    print(f"{folder.name}: trained in {seconds:.0f} s; test AUC {areas}", flush=True)


def count_hits(data: Path, lists: Path, name: str) -> None:
    """Counts the test days' clicks that are in the lists of the users whom the log knew by then."""
    start = datetime.fromisoformat(TEST_FROM).replace(tzinfo=UTC).timestamp()
    known: set[str] = set()
    later: defaultdict[str, Counter[str]] = defaultdict(Counter)
    last_day: Counter[str] = Counter()
    for event in read_rows(data / "events.csv.gz"):
        time = int(event["time"]) / 1000
        if time < start:
            known.add(event["user"])
            last_day[event["item"]] += event["click"] == "1" and time >= start - DAY
        elif event["click"] == "1" and event["user"] in known:
            later[event["user"]][event["item"]] += 1
    popular = {item for item, _ in last_day.most_common(10)}
    hits = sum(later[line["user"]][line["item"]] for line in read_rows(lists) if line["user"] in later)
    baseline = sum(clicks[item] for clicks in later.values() for item in popular)
    print(f"{name}: {hits} clicks of {len(later)} users; the last day's most clicked items hold {baseline}", flush=True)


def measure(programs: Path, data: Path, work: Path) -> None:
    names = {"events": "events.csv.gz", "items": "items.csv", "users": "users.csv", "earlier": "earlier.csv.gz"}
    files = [f"--{flag}={data / name}" for flag, name in names.items()]
    train(programs, files, work / "tasks")
    train(programs, files, work / "both", "--shortlist")

    def score(model: str, output: str, *flags: str | Path) -> float:
        common = "--model", work / model, *files, f"--as-of={TEST_FROM}", "--output", work / output
        return run(programs / "din_score", *common, *flags)[0]

    score("both", "alone.csv", "--top=10", "--shortlist=0")
    count_hits(data, work / "alone.csv", "the shortlist alone")
    users = list(dict.fromkeys(line["user"] for line in read_rows(work / "alone.csv")))

    def on_main_tab(header: str, lines: list[str]) -> Path:
        (work / "asked.csv").write_text("\n".join([f"{header},tab", *(f"{line},1" for line in lines)]))
        return work / "asked.csv"

    seconds = score("both", "top.csv", "--top=10", "--for", on_main_tab("user", users))
    count_hits(data, work / "top.csv", "both stages")
    lists = read_rows(work / "top.csv")
    pairs = [f"{line['user']},{line['item']}" for line in lists]
    score("both", "scores.csv", "--pairs", on_main_tab("user,item", pairs))
    for line, scores in zip(lists, read_rows(work / "scores.csv"), strict=True):
        assert scores.items() <= line.items(), (line, scores)

    # Every pair of all users takes too long, so the time of some users is scaled up, without that of starting.
    times = [score("tasks", "full.csv", "--top=10", "--for", on_main_tab("user", users[:count])) for count in (1, 501)]
    in_full = times[0] + (times[1] - times[0]) / 500 * (len(users) - 1)
    print(f"the top ten of {len(users)} users: {seconds:.1f} s, and about {in_full:.0f} s by scoring every pair")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("kuairand", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments.bin, arguments.kuairand, Path(folder))
