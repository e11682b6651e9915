"""Keeping a model fresh, as `din_update` does."""

import json
import os
from collections.abc import Mapping
from typing import Any

from din import _engine
from din._exit import engine_call
from din._tables import Place, to_json
from din._training import as_sets


def update(
    config: Place | Mapping[str, Any] | None,
    output: Place,
    *,
    as_of: Any = None,
    start_from: Place | None = None,
    from_scratch: bool = False,
    rollback: bool = False,
    force: bool = False,
    keep: int = 5,
    data: Place | None = None,
    set: Mapping[str, Any] | None = None,
    device: str = "auto",
    threads: int = 0,
) -> dict[str, Any]:
    """Learns what is new in the config's log as `din_update` does, and takes its flags.

    It returns the line that `output`'s history gets, whose "decision" is "promoted", "kept", "unchanged" or
    "rolled_back". The model in service is `output`/current. A rollback needs no config.
    """
    if keep < 1:
        raise _engine.InputError(f"keep is {keep}, and must be 1 or more.")
    if rollback and (from_scratch or force or as_of is not None):
        raise _engine.InputError("rollback goes with neither as_of, from_scratch nor force.\n  Leave them out.")
    if rollback:
        line = _engine.roll_back(os.fspath(output))
    elif config is None:
        raise _engine.InputError("config is required.\n  din.init writes one for a log.")
    else:
        file, text = ("config", to_json(dict(config))) if isinstance(config, Mapping) else (os.fspath(config), "")
        sets = as_sets(set or {})
        how = (
            "" if as_of is None else str(as_of),
            from_scratch,
            force,
            keep,
            os.fspath(start_from or ""),
            device,
            threads,
        )
        with engine_call():
            line = _engine.update(file, text, os.fspath(data or ""), sets, os.fspath(output), *how)
    call: dict[str, Any] = json.loads(line)
    return call
