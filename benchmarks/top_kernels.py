#!/usr/bin/env python3
"""Ranks a command's CUDA kernels by their time, and prints Nsight Compute's full profile of the first few.

    top_kernels.py build/bin/din_bench --config synthetic_books.json --device cuda --no-scoring --seconds 0.001

ncu replays every launch, so the command should take only a few steps. It runs twice.
"""

import argparse
import csv
import subprocess
from collections import Counter

NCU = ["ncu", "--clock-control", "none"]


def nanoseconds_by_kernel(command: list[str]) -> Counter[str]:
    """Returns each kernel's time over all of its launches, under its mangled name."""
    flags = "--metrics gpu__time_duration.sum --csv --print-units base --print-kernel-base mangled".split()
    done = subprocess.run([*NCU, *flags, *command], stdout=subprocess.PIPE, text=True)
    totals: Counter[str] = Counter()
    # Only the table's lines begin with a quote. The others are ncu's progress and the command's own output.
    for row in csv.DictReader(line for line in done.stdout.splitlines() if line.startswith('"')):
        totals[row["Kernel Name"]] += round(float(row["Metric Value"].replace(",", "")))
    if done.returncode or not totals:
        raise SystemExit(f"{done.stdout}ncu exited with {done.returncode} after {len(totals)} kernels")
    return totals


def main(args: argparse.Namespace) -> int:
    totals = nanoseconds_by_kernel(args.command)
    top = "|".join(name for name, _ in totals.most_common(args.top))
    flags = ["--set", "full", "--kernel-name-base", "mangled", "--kernel-name", f"regex:^({top})$"]
    status = subprocess.run([*NCU, *flags, *args.command]).returncode
    for name, nanoseconds in totals.most_common(4 * args.top):
        print(f"{nanoseconds / 1000:9.1f} us {nanoseconds / totals.total():6.1%}  {name[:160]}")
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--top", type=int, default=6, help="how many kernels get the full profile")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    raise SystemExit(main(parser.parse_args()))
