"""What makes and changes an estimator's bundle: din_init and din_train, more events, and din_update."""

import io
import json
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from din import _engine
from din._bundle import (
    OF_MODEL,
    OF_RUN,
    Bundle,
    Files,
    files_of_input,
    inputs_of,
    parquet_bytes,
    read_files,
    without_folder,
)
from din._engine import InputError
from din._frames import as_columns, column_named, dtype_name, join_ids, library_of
from din._init import describe_and_write
from din._progress import ProgressBar
from din._results import DataWarning
from din._tables import Data, Place, json_rows, to_table
from din._training import as_sets, run_watched
from din._update import update

CONFIG = "log/config.json"
JOURNAL = "log/events/added/journal/"
KINDS = "user", "item"
Result = TypeVar("Result")


def warn(messages: list[str], root: Path) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(without_folder(message, root), DataWarning, stacklevel=5)


def quietly(work: Callable[[], Result], root: Path) -> Result:
    """The engine's warnings become Python's, and its other messages are dropped."""
    result = _engine.quietly(work, messages := list[str]())
    warn(messages, root)
    return result


def known_ids(bundle: Bundle, kind: str) -> pa.Array:
    return pq.read_table(io.BytesIO(bundle.files[f"log/ids/{kind}.parquet"]))["id"].combine_chunks()


def id_files(bundle: Bundle, parts: Files, added: pa.Table | None = None) -> Files:
    """Returns the files of the ids so far, with those of the Parquet files among `parts` and of `added` events."""
    data, files = bundle.json(CONFIG)["data"], {}
    for kind in KINDS:
        path = f"log/ids/{kind}.parquet"
        columns = [known_ids(bundle, kind)] if path in bundle.files else []
        keys = {"events": kind, f"{kind}s": "key", "earlier": kind}
        for name, key in keys.items():
            column = data[kind] if name == "events" else data.get(name, {}).get(key, data[kind])
            for part, content in parts.items():
                if part.startswith(f"log/{name}/") and part.endswith(".parquet"):
                    file = pq.ParquetFile(io.BytesIO(content))
                    if own := column_named(column, file.schema_arrow.names):
                        columns.append(file.read([own])[0])
        # The ids of a log in text files stay text, whatever the type of those that are added.
        if added is not None and len(columns[0]) > 0 and (own := column_named(data[kind], added.column_names)):
            columns.append(added[own])
        files[path] = parquet_bytes(pa.table({"id": join_ids(columns)}))
    return files


def fit(
    inputs: Mapping[str, Data | Place], flags: dict[str, Any], sets: dict[str, Any], options: Mapping[str, Any]
) -> Bundle:
    """`options` has the device, the threads, whether to show the progress, and a `check` of the config."""
    inputs = {name: as_columns(given) for name, given in inputs.items() if given is not None}
    parts = {path: part for name, given in inputs.items() for path, part in files_of_input(name, given).items()}
    bundle = Bundle(parts, {})
    with bundle.on_disk("log") as root:
        paths = bundle.log_paths(root)
        description = quietly(lambda: describe_and_write(paths.pop("events"), root / CONFIG, flags | paths), root)
        config = json.loads((root / CONFIG).read_text())
        options["check"](config)
        if config["data"]["time"] != "@none" and not flags.keys() & {"valid_from", "test_from"}:
            sets = {"train.learn_held_out": True} | sets
        how = "", False, options["device"], options["threads"]
        with ProgressBar(options["progress"]) as bar:
            arguments = str(root / CONFIG), "", "", as_sets(sets), str(root / "run"), *how
            run_watched(arguments, bar, messages := list[str]())
        warn(messages, root)
        bundle = bundle.with_files(read_files(root / "run", OF_RUN) | read_files(root, (CONFIG,)))
    events = inputs_of(inputs["events"])[0]
    facts = {
        "library": library_of(events) or "pyarrow",
        "dtypes": {kind: dtype_name(events, config["data"][kind]) for kind in KINDS},
        "description": description.partition("next\n  din_train")[0],
        "set": sets,
        "updates": [],
    }
    return replace(bundle.with_files(id_files(bundle, parts)), facts=facts)


def with_events(bundle: Bundle, events: Data | None, others: Mapping[str, Data | Place]) -> Bundle:
    """The events join a journal, which goes with any format and may lack columns. `others` replace files."""
    others = {name: as_columns(given) for name, given in others.items() if given is not None}
    if unknown := others.keys() - bundle.log_paths(Path()).keys():
        raise InputError(f"the model was fitted without {min(unknown)}.\n  Leave that out, or fit it again.")
    parts = {path: part for name, given in others.items() for path, part in files_of_input(name, given).items()}
    if isinstance(events, str | os.PathLike):
        raise InputError(
            f"expected a table of events, and found the name {os.fspath(events)}.\n  Read that file first."
        )
    table = None if events is None else to_table(as_columns(events), None)
    if table:
        number = 1 + sum(name.startswith(JOURNAL) for name in bundle.files)
        parts[f"{JOURNAL}journal-{number:08}.jsonl"] = "".join(line + "\n" for line in json_rows(table)).encode()
    bundle = bundle.with_files(parts | id_files(bundle, parts, table), tuple(others))
    config = bundle.json(CONFIG)
    config["data"]["events"] = bundle.event_inputs()
    return bundle.with_files({CONFIG: json.dumps(config, indent=2).encode() + b"\n"})


def updated(bundle: Bundle, **options: Any) -> Bundle:
    """Takes the options of din.update. The call's line joins the bundle's `updates`."""
    with bundle.on_disk("log", *OF_RUN) as root:
        folder = root / "updates"
        line = quietly(lambda: update(root / CONFIG, folder, start_from=root, set=bundle.facts["set"], **options), root)
        if line["decision"] == "kept":
            warn([f"the model stays as it was: {line['reason']}."], root)
        if line["decision"] == "promoted":
            bundle = bundle.with_files(read_files(folder / "current", OF_MODEL), OF_MODEL)
    del line["model"]
    return replace(bundle, facts=bundle.facts | {"updates": [*bundle.facts["updates"], line]})
