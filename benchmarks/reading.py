#!/usr/bin/env python3
"""Times the readers of every format, a cached start, and a whole log's way to a model. Needs pyarrow and numpy."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

COLUMNS = ["label", "user", "item", "category", "item_history", "category_history"]
NUMBERS = [f"number{at}" for at in range(8)]


def run(*command: object) -> tuple[float, int]:
    """Seconds, and the peak of resident MiB."""
    began = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss // 1024


def write_csv_and_parquet(table: pa.Table, stem: Path) -> None:
    parquet.write_table(table, stem.with_suffix(".parquet"), row_group_size=100_000)
    columns = [
        compute.binary_join(column.cast(pa.list_(pa.string())), "|") if pa.types.is_list(column.type) else column
        for column in table.columns
    ]
    csv.write_csv(
        pa.table(columns, table.column_names), stem.with_suffix(".csv"), csv.WriteOptions(quoting_style="none")
    )


def write_other_formats(folder: Path) -> None:
    """Writes the rows of train.tsv again: as they are, with integer ids, and with numbers in place of the histories."""
    table = csv.read_csv(
        folder / "train.tsv",
        csv.ReadOptions(column_names=COLUMNS),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types=dict.fromkeys(COLUMNS[1:], pa.string())),
    )
    lists = pa.table(table.columns[:4] + [compute.split_pattern(c, "\2") for c in table.columns[4:]], COLUMNS)
    write_csv_and_parquet(lists, folder / "train")
    with (folder / "train.jsonl").open("w") as file:
        for batch in lists.to_batches():
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in batch.to_pylist())

    digits = [compute.replace_substring_regex(column, "[a-z]", "") for column in table.columns[1:]]
    singles = [table["label"], *(column.cast(pa.int64()) for column in digits[:3])]
    histories = [compute.split_pattern(column, "\2").cast(pa.list_(pa.int64())) for column in digits[3:]]
    write_csv_and_parquet(pa.table(singles + histories, COLUMNS), folder / "integers")
    numbers = np.random.default_rng(1).lognormal(size=(len(NUMBERS), len(table))).astype(np.float32)
    write_csv_and_parquet(pa.table([*singles, *numbers], COLUMNS[:4] + NUMBERS), folder / "numbers")
    config = json.loads((folder / "config.json").read_text())
    features = [{"column": name, "table": name} for name in COLUMNS[1:4]] + [{"column": name} for name in NUMBERS]
    (folder / "numbers.json").write_text(
        json.dumps(config | {"features": features, "histories": [], "model": {"type": "dnn"}})
    )


def time_formats(programs: Path, folder: Path) -> None:
    run(programs / "din_synth", "--config", "synthetic_books.json", "--output", folder)
    write_other_formats(folder)
    os.sync()  # or the writing would compete with the reading
    config = folder / "config.json"
    rows = (folder / "train.tsv").read_bytes().count(b"\n")
    pairs = [f"{stem}.{suffix}" for stem in ("train", "integers", "numbers") for suffix in ("csv", "parquet")]
    for name in "train.tsv", "train.jsonl", *pairs:
        own_config = folder / "numbers.json" if name.startswith("numbers") else config
        seconds = float(subprocess.check_output([programs / "din_read_bench", own_config, folder / name]))
        megabytes = (folder / name).stat().st_size / 1e6
        print(f"{name}: {megabytes:.0f} MB, {megabytes / seconds:.0f} MB/s, {rows / seconds:,.0f} rows/s")
    run(programs / "din_train", "--config", config, "--output", folder / "run", "--set", "train.steps=0")
    print(f"cached start: {run(programs / 'din_train', '--config', config, '--show-batch')[0]:.2f} s")


def write_log(folder: Path, clicks: int) -> None:
    """Twenty clicks a user, in order of time, on 100,000 items of skewed popularity."""
    random = np.random.default_rng(1)
    items = np.arange(100_000)
    csv.write_csv(pa.table({"item": items, "category": items % 1000}), folder / "items.csv")
    names = ["user", "item", "time"]
    with csv.CSVWriter(folder / "events.csv", pa.schema([(name, pa.int64()) for name in names])) as log:
        for first in range(0, clicks, 10_000):
            clicked = (random.random(10_000) ** 2 * len(items)).astype(np.int64)
            times = 1_700_000_000 + first + np.arange(10_000)
            log.write(pa.table([random.integers(clicks // 20, size=10_000), clicked, times], names))


def time_log(programs: Path, folder: Path, clicks: int) -> None:
    write_log(folder, clicks)
    files = ["--events", folder / "events.csv", "--items", folder / "items.csv"]
    prepare = run(programs / "din_prepare", *files, "--since", "1970-01-01", "--output", folder)  # the default model
    flags = ["--set", "train.epochs=1", "--set", "train.batch_size=1024", "--output", folder / "run"]
    train = run(programs / "din_train", "--config", folder / "config.json", *flags)
    for name, (seconds, peak) in ("prepare", prepare), ("train", train):
        print(f"{clicks:,} clicks, {name}: {seconds:.1f} s, {peak} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="build/bin of a build with the tests")
    parser.add_argument("--clicks", type=int, nargs="+", help="time logs of these sizes instead of the formats")
    arguments = parser.parse_args()
    for clicks in arguments.clicks or [None]:
        with tempfile.TemporaryDirectory() as folder:
            if clicks:
                time_log(arguments.programs, Path(folder), clicks)
            else:
                time_formats(arguments.programs, Path(folder))


if __name__ == "__main__":
    main()
