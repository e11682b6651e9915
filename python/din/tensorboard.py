"""Hands a run's progress.jsonl to TensorBoard's own writer: din-tensorboard RUN LOGDIR [--follow]."""

import argparse
import os
import time
from pathlib import Path
from typing import Any

from din._engine import InputError
from din._progress import ProgressReader

NOT_FIGURES = {"version", "event", "step", "time", "epoch", "total_steps"}


class Relay:
    """Writes scalars such as train/loss and valid/auc into `logdir`. Without one, it does nothing."""

    def __init__(self, logdir: str | os.PathLike[str] | None) -> None:
        self._writer: Any = None
        self._reader = ProgressReader()
        if logdir is not None:
            try:
                from tensorboard.summary import Writer
            except ImportError as error:
                raise ImportError("TensorBoard is not installed.\n  pip install tensorboard") from error
            self._writer = Writer(os.fspath(logdir))

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer is not None:
            self._writer.close()

    def pass_on(self, run: str | os.PathLike[str]) -> None:
        """Writes the whole lines that are new since the last call."""
        if self._writer is None:
            return
        for entry in self._reader.new_entries(run):
            for name, value in entry.items():
                if name not in NOT_FIGURES and value is not None:
                    self._writer.add_scalar(f"{entry['event']}/{name}", value, entry["step"], wall_time=entry["time"])
        self._writer.flush()


def write_events(run: str | os.PathLike[str], logdir: str | os.PathLike[str], *, follow: bool = False) -> None:
    """With `follow`, it goes on until the run has finished."""
    folder = Path(run)
    if not follow and not (folder / "progress.jsonl").exists():
        raise InputError(f"{folder / 'progress.jsonl'}: no such file.\n  Name the folder of a run.")
    with Relay(logdir) as relay:
        while follow and ((folder / "checkpoints/.unfinished").exists() or not (folder / "metrics.json").exists()):
            relay.pass_on(folder)
            time.sleep(1)
        relay.pass_on(folder)


def main() -> None:
    parser = argparse.ArgumentParser("din-tensorboard", description="Writes a run's progress as TensorBoard events.")
    parser.add_argument("run", help="the --output of din_train")
    parser.add_argument("logdir")
    parser.add_argument("--follow", action="store_true", help="go on until the run has finished")
    args = parser.parse_args()
    try:
        write_events(args.run, args.logdir, follow=args.follow)
    except (InputError, ImportError) as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130)


if __name__ == "__main__":
    main()
