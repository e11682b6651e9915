"""A first config for a log, as `din_init` writes it."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from din import _engine
from din._exit import engine_call
from din._tables import Data, Place, as_file, to_json

FILES = "items", "users", "earlier", "item_vectors"
TIME_FLAGS = {"--since", "--valid-from", "--test-from", "--as-of"}


def describe_and_write(events: str, config: Path, flags: Mapping[str, Any]) -> str:
    named = {
        "--" + name.replace("_", "-"): json.loads(to_json(value)) for name, value in flags.items() if value is not None
    }
    for flag in named.keys() & TIME_FLAGS:
        named[flag] = str(named[flag])
    with engine_call():
        return _engine.init(events, str(config), named)


def init(events: Data | Place, output: Place, **flags: Any) -> Path:
    """Writes the config `output` as `din_init` does, prints what it made of each column, and returns its path.

    `flags` are those of the command, with underscores for dashes, as in `label=["click", "like"]` or
    `valid_from="2024-03-05"`. Each file may be a table instead, and `item_vectors` a matrix. A config names files, so
    those are saved in a new folder beside it.
    """
    config = Path(output)
    given = {name: flags.pop(name) for name in FILES if flags.get(name) is not None} | {"events": events}
    inputs = events if isinstance(events, list | tuple) else ()
    folder = None
    if not all(isinstance(one, str | os.PathLike) for one in [*given.values(), *inputs] if one is not inputs):
        config.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{config.stem}-log-", dir=config.parent))
    try:
        paths = {name: as_file(one, (folder or config.parent) / name) for name, one in given.items()}
        sys.stdout.write(describe_and_write(paths.pop("events"), config, flags | paths))
    except BaseException:
        if folder:
            shutil.rmtree(folder)
        raise
    return config
