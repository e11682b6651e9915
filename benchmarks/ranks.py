#!/usr/bin/env python3
"""Times single-threaded MPI ranks against one, in turns. Each side's best round counts."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path


def train(launcher: list[str], flags: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*launcher, *flags, "--output", folder], check=True, capture_output=True)
        return json.loads((Path(folder) / "metrics.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("samples")
    parser.add_argument("--config", default="amz_beauty_textbook.json")
    parser.add_argument("--ranks", default="2")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    flags = [str(arguments.programs / "din_train"), "--config", arguments.config, "--data", arguments.samples]
    flags += "--device cpu --threads 1 --set train.batch_size=2048 --set train.epochs=2".split()
    mpirun = ["mpirun", "--allow-run-as-root", "-n", arguments.ranks]
    sharded = "--set tables.item.placement=sharded --set tables.category.placement=sharded".split()
    sides = {"one rank": ([], flags), "replicated": (mpirun, flags), "sharded": (mpirun, flags + sharded)}
    rounds = [{name: train(*side) for name, side in sides.items()} for _ in range(arguments.rounds)]
    alone = max(runs["one rank"]["samples_per_second"] for runs in rounds)
    for name in sides:
        rates = [runs[name]["samples_per_second"] for runs in rounds]
        sent = rounds[0][name]["bytes_sent_per_step"]
        print(f"{name}: {min(rates):,.0f} to {max(rates):,.0f} samples/s, {max(rates) / alone:.2f}x, {sent:,} bytes")


if __name__ == "__main__":
    main()
