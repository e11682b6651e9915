"""A run's progress.jsonl, as it grows."""

import json
import os
from pathlib import Path
from typing import Any

from tqdm import tqdm

Entry = dict[str, Any]


class ProgressReader:
    def __init__(self) -> None:
        self._done = 0  # bytes

    def new_entries(self, run: str | os.PathLike[str]) -> list[Entry]:
        """The whole lines that are new since the last call."""
        journal = Path(run) / "progress.jsonl"
        if not journal.exists():
            return []
        with journal.open("rb") as file:
            file.seek(self._done)
            lines = [line for line in file if line.endswith(b"\n")]
        self._done += sum(map(len, lines))
        entries = []
        for line in lines:
            try:
                entries.append(json.loads(line))
            except ValueError:  # cut short by a crash
                continue
        return entries


class ProgressBar:
    """Shows the steps, the training loss and the latest validation's main figure."""

    def __init__(self, is_shown: bool) -> None:
        self._bar = tqdm(desc="training", unit=" steps", disable=not is_shown)
        self._reader = ProgressReader()
        self._figures: dict[str, float] = {}

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._bar.total = self._bar.n  # Training may have stopped early.
        self._bar.close()

    def pass_on(self, run: str | os.PathLike[str]) -> None:
        for entry in self._reader.new_entries(run):
            if entry["event"] == "start":
                self._bar.reset(entry["total_steps"])
            elif entry["event"] == "train":
                self._figures["loss"] = entry["loss"]
            elif entry["event"] == "valid":
                names = [name for name in entry if name.startswith("ndcg@")] + ["auc", "mae"]
                self._figures |= [(f"valid {name}", entry[name]) for name in names if entry.get(name) is not None][:1]
            self._bar.set_postfix(self._figures, refresh=False)
            self._bar.update(entry["step"] - self._bar.n)
