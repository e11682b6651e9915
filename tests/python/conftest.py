"""Small rows with every kind of column, and the programs of the build."""

import json
import os
import signal
import subprocess
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("DIN_BUILD", ROOT / "build"))
ITEM = {"target": "item", "history": "items", "table": "item"}
GENRES = {"target": "genres", "history": "all_genres", "table": "genre", "pool": "mean"}
TASKS = {
    "data.request": "request",
    "tasks": [
        {"name": "click", "label": "label"},
        {"name": "like", "blend": 4},
        {"name": "buy", "given": "click"},
        {"name": "watch", "loss": "huber", "transform": "log", "blend": 0.01},
        {"name": "length", "label": "watch", "loss": "squared"},
        {"name": "order", "label": "label", "loss": "softmax"},
    ],
}


# A shell's background job starts with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def command(program, *arguments):
    done = subprocess.run([BUILD / "bin" / program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def numbers(lines):
    return np.array(lines, np.float64).astype(np.float32)


def scores_of_command(model, rows):
    return numbers(
        command("din_score", "--model", model, "--input", rows, "--output", "-", "--device", "cpu").split()[1:]
    )


def columns_of_command(model, rows, *flags):
    header, *lines = command(
        "din_score", "--model", model, "--input", rows, "--output", "-", "--device", "cpu", *flags
    ).split()
    return dict(zip(header.split(","), numbers([line.split(",") for line in lines]).T, strict=True))


def make_rows(count, seed, items=40):
    """Some have no history, and some a longer one than the config keeps."""
    random = np.random.default_rng(seed)

    def genres(item):
        return [f"g{(item + 3 * at) % 7}" for at in range(item % 4)]

    def amount():
        return None if random.random() < 0.2 else round(50 * random.random() - 9, 2)

    rows = []
    for number in range(count):
        item, *past = random.integers(items, size=1 + (20 if number % 11 == 3 else number % 7)).tolist()
        rows.append(
            {
                "label": number % 2,
                "user": f"u{random.integers(items // 3)}",
                "item": item,
                "genres": genres(item),
                "price": amount(),
                "items": past,
                "all_genres": [genres(one) for one in past],
                "ages": [amount() for _ in past],
                "actions": random.integers(3, size=len(past)).tolist(),
                "like": None if number % 5 == 0 else item % 2,
                "buy": int(number % 4 == 1),
                "watch": item * item % 31,
                "request": number // 4,
            }
        )
    return rows


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_config(folder, **changes):
    """Tables start wide, so that attention is not uniform."""
    return {
        "version": 1,
        "data": {"dir": str(folder), "train": "train.jsonl"},
        "tables": {name: {"dim": 4, "init_std": 0.5} for name in ("user", "item", "genre")},
        "features": [{"column": "user", "table": "user"}, {"column": "price", "transform": "log"}],
        "histories": [{"name": "clicks", "max_length": 12, "fields": [ITEM, GENRES]}],
        "model": {"type": "dien", "hidden": 7, "attention": [7, 4], "head": [9, 5]},
        "optimizer": {"lr": 0.02},
        "train": {"epochs": 2, "batch_size": 24},
    } | changes


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows")
    write_rows(path / "train.jsonl", make_rows(100, 1))
    write_rows(path / "new.jsonl", make_rows(50, 2, items=50))
    frame = pd.read_json(path / "train.jsonl", lines=True, precise_float=True).astype({"user": "category"})
    options = {
        "verbose": -1,
        "min_data_in_leaf": 3,
        "min_data_per_group": 1,
        "zero_as_missing": True,
        "learning_rate": 0.5,
    }
    forest = lightgbm.train(options, lightgbm.Dataset(frame[["price", "user", "item"]], frame.label), 5)
    (path / "forest.json").write_text(json.dumps(forest.dump_model()))
    return path


@pytest.fixture
def rows():
    """Those of new.jsonl. Some of their ids are unknown."""
    return make_rows(50, 2, items=50)
