"""A first config for a log, as `din_init` writes it."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from din import _engine
from din._exit import engine_call
from din._tables import Data, Place, as_file

FILES = "items", "users", "earlier", "item_vectors"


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
        log = paths.pop("events")
        named = {"--" + name.replace("_", "-"): value for name, value in (flags | paths).items() if value is not None}
        with engine_call():
            sys.stdout.write(_engine.init(log, str(config), named))
    except BaseException:
        if folder:
            shutil.rmtree(folder)
        raise
    return config
