"""Training, with the results of `din_train`."""

import json
import os
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from din import _engine
from din._lists import Pairs
from din._model import Model, load
from din._progress import ProgressBar
from din._tables import Data, Place, to_json, write_table
from din.tensorboard import Relay

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: dict[str, Any]  # as in metrics.json

    def __fspath__(self) -> str:
        return str(self.folder)

    def load(self, **options: Any) -> Model:
        return load(self.folder, **options)


def as_sets(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={to_json(value)}" for key, value in settings.items()]


def run_watched(
    arguments: tuple[Any, ...], watcher: Relay | ProgressBar, warnings: list[str] | None = None
) -> list[str]:
    """Trains on another thread, and returns the run's folder if it has begun. With `warnings`, it is quiet."""
    folders: list[str] = []
    stop = threading.Event()
    work = partial(_engine.train, *(*arguments, folders.append, stop.is_set))
    with ThreadPoolExecutor(1) as worker:
        job = worker.submit(work if warnings is None else partial(_engine.quietly, work, warnings))
        try:
            finished = False
            while not finished:
                finished = bool(wait([job], 0.2).done)
                for begun in folders:
                    watcher.pass_on(begun)
        finally:
            stop.set()
        job.result()
    return folders


def write_splits(tables: Mapping[str, Data], pairs: Pairs, folder: Path) -> dict[str, Any]:
    """Returns the settings that read them."""
    if "train" not in tables or not set(tables) <= set(SPLITS):
        raise _engine.InputError(
            f"data has the keys {list(tables)}.\n  Give it a table for train, and perhaps for valid and test."
        )
    for split, table in tables.items():
        write_table(table, folder / f"{split}.parquet", pairs)
    return {"data.format": "parquet"} | {
        f"data.{split}": f"{split}.parquet" if split in tables else None for split in SPLITS
    }


def train(
    config: Place | Mapping[str, Any],
    output: Place | None = None,
    *,
    data: Place | Mapping[str, Data] | None = None,
    set: Mapping[str, Any] | None = None,
    resume: bool | Literal["auto"] = False,
    force: bool = False,
    device: str = "auto",
    threads: int = 0,
    pairs: Pairs = None,
    tensorboard: Place | None = None,
) -> Run:
    """Trains as `din_train` does, and takes its flags. Ctrl-C leaves a checkpoint, and then raises KeyboardInterrupt.

    `config` is a file, a shipped config's name or a dict. `data` is the folder where data paths start, or tables
    under the keys train, valid and test. `set` changes keys, as in {"train.epochs": 5}. `tensorboard` names a folder
    that gets the progress as it happens.
    """
    if resume not in (False, True, "auto"):
        raise _engine.InputError(f'resume is {resume!r}, and must be True, False or "auto".')
    file, text = ("config", to_json(dict(config))) if isinstance(config, Mapping) else (os.fspath(config), "")
    with tempfile.TemporaryDirectory() as scratch, Relay(tensorboard) as relay:
        if data is None or isinstance(data, str | os.PathLike):
            data_dir, settings = os.fspath(data or ""), {}
        else:
            data_dir, settings = scratch, write_splits(data, pairs, Path(scratch))
        sets = as_sets(settings | dict(set or {}))
        how = "auto" if resume == "auto" else "required" if resume else ""
        folders = run_watched((file, text, data_dir, sets, os.fspath(output or ""), how, force, device, threads), relay)
    folder = Path(folders[0] if folders else output or "").absolute()
    return Run(folder, json.loads((folder / "metrics.json").read_text()))
