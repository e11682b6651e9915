#!/usr/bin/env python3
"""Times the readers of every format, and a cached start. Needs pyarrow and numpy."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from raw_log import run

COLUMNS = ["label", "user", "item", "category", "item_history", "category_history"]
NUMBERS = [f"number{at}" for at in range(8)]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="build/bin of a build with the tests")
    with tempfile.TemporaryDirectory() as folder:
        time_formats(parser.parse_args().programs, Path(folder))


if __name__ == "__main__":
    main()
