"""A fitted estimator's files, which it holds in memory and writes out only for the engine to read, or to be saved.

estimator.json          the format's version, the class, its parameters, and the names of all other files
model/, state/          as in a run of din_train, like metrics.json and report.html
update.json             once it has been updated, as in a model of din_update
log/config.json         what din_init wrote
log/events/NUMBER/      each input of the log under its own name; log/events/added/ has a journal of added events
log/items/              the catalogue's parts; likewise users/ and earlier/
log/item_vectors.npy    or another format's
log/ids/                the users' and the items' ids in the types that they came in
"""

import glob
import io
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from din import _engine
from din._engine import InputError, RunError
from din._exit import engine_call
from din._frames import as_columns
from din._tables import Data, Place, write_table

VERSION = 1
MANIFEST = "estimator.json"
OF_MODEL = "model", "state", "update.json"
OF_RUN = *OF_MODEL, "metrics.json", "report.html"
ENTRIES = *OF_RUN, "log", MANIFEST
LOG_FILES = "events", "items", "users", "earlier", "item_vectors"

Files = dict[str, bytes]


def read_files(root: Path, entries: tuple[str, ...]) -> Files:
    """Returns those files of a folder, and all within those of its folders, by their paths from it."""
    paths = [path for entry in entries for path in [root / entry, *sorted((root / entry).rglob("*"))]]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def parquet_bytes(table: Data) -> bytes:
    write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def parts_of(given: Data | Place) -> Files:
    """Returns one of the log's inputs as the parts of a folder."""
    if not isinstance(given, str | os.PathLike):
        return {"part.parquet": parquet_bytes(given)}
    path = Path(given)
    if path.is_dir():
        paths = [one for one in sorted(path.rglob("*")) if not one.name.startswith(".din-")]
    else:
        paths = [path] if path.exists() else [Path(name) for name in sorted(glob.glob(str(path)))]
        path = Path(os.path.commonpath([one.parent for one in paths or [path]]))
    if not (paths := [one for one in paths if one.is_file()]):
        raise InputError(f"{os.fspath(given)}: there is no such file.\n  Name a file, a folder of parts or a glob.")
    return {one.relative_to(path).as_posix(): one.read_bytes() for one in paths}


def inputs_of(events: Data | Place) -> list[Data | Place]:
    """A list is of several inputs, unless it is one of rows."""
    if isinstance(events, list | tuple) and not all(isinstance(one, Mapping) for one in events):
        return [as_columns(one) for one in events]
    return [as_columns(events)]


def files_of_events(events: Data | Place) -> Files:
    """A file or a folder keeps its name, which the column @input holds."""
    files: Files = {}
    for number, one in enumerate(inputs_of(events)):
        is_file = isinstance(one, str | os.PathLike) and Path(one).is_file()
        is_folder = isinstance(one, str | os.PathLike) and Path(one).is_dir()
        folder = "" if is_file else f"{Path(one).resolve().name}/" if is_folder else "events/"
        files |= {f"log/events/{number:04}/{folder}{part}": content for part, content in parts_of(one).items()}
    return files


def files_of_input(name: str, given: Data | Place) -> Files:
    if name == "events":
        return files_of_events(given)
    if name != "item_vectors":
        return {f"log/{name}/{part}": content for part, content in parts_of(given).items()}
    if isinstance(given, np.ndarray):
        np.save(buffer := io.BytesIO(), given.astype(np.float32))
        return {f"log/{name}.npy": buffer.getvalue()}
    parts = parts_of(given)
    if len(parts) > 1:
        return {f"log/{name}/{part}": content for part, content in parts.items()}
    return {f"log/{name}{''.join(Path(part).suffixes)}": content for part, content in parts.items()}


def input_of_file(path: str) -> str:
    """Returns "items" for any file of the catalogue, and so on."""
    return path.removeprefix("log/").partition("/")[0].partition(".")[0] if path.startswith("log/") else ""


@dataclass(frozen=True)
class Bundle:
    files: Files
    facts: dict[str, Any]  # what the manifest has besides the version and the files

    def json(self, name: str) -> Any:
        return json.loads(self.files[name])

    def with_files(self, files: Files, replaced: tuple[str, ...] = ()) -> "Bundle":
        """The entries, or the inputs of the log, that are `replaced` lose their former files."""
        kept = {
            name: content
            for name, content in self.files.items()
            if name.partition("/")[0] not in replaced and input_of_file(name) not in replaced
        }
        return replace(self, files=kept | files)

    def log_paths(self, root: Path) -> dict[str, str]:
        """The values of din_score's flags for the log, once the files are in that folder."""
        entries = {input_of_file(name): name.split("/")[1] for name in self.files if input_of_file(name) in LOG_FILES}
        events = _engine.join_inputs([str(root / "log" / name) for name in self.event_inputs()])
        return {flag: str(root / "log" / entry) for flag, entry in entries.items()} | {"events": events}

    def event_inputs(self) -> list[str]:
        """Their paths start at the config."""
        return sorted({"/".join(name.split("/")[1:4]) for name in self.files if input_of_file(name) == "events"})

    @contextmanager
    def on_disk(self, *entries: str) -> Iterator[Path]:
        """Yields a temporary folder with those entries. The messages of errors within lose its name."""
        with tempfile.TemporaryDirectory(prefix="din-") as folder:
            root = Path(folder).resolve()
            for name, content in self.files.items():
                if name.partition("/")[0] in entries:
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    (root / name).write_bytes(content)
            try:
                yield root
            except (InputError, RunError) as error:
                raise type(error)(without_folder(str(error), root)) from None

    def save(self, folder: Place) -> None:
        root = Path(folder)
        if root.exists() and not root.is_dir():
            raise InputError(f"{root}: it is a file, and a model is saved as a folder.\n  Choose another name.")
        own = {MANIFEST, *read_manifest(root)["files"]} if (root / MANIFEST).exists() else set()
        for path in (path for entry in ENTRIES for path in [root / entry, *(root / entry).rglob("*")]):
            name = path.relative_to(root).as_posix()
            if path.is_file() and name not in own and not path.name.startswith(".din-"):
                raise InputError(
                    f"{path}: saving would remove it, and did not write it.\n  Move it, or choose another folder."
                )
        manifest = {"version": VERSION, **self.facts, "files": sorted(self.files)}
        with engine_call():
            _engine.publish(
                str(root), ENTRIES, self.files | {MANIFEST: json.dumps(manifest, indent=2).encode() + b"\n"}
            )


def without_folder(message: str, root: Path) -> str:
    return re.sub(rf"{re.escape(str(root))}/(log/(events/\w+/)?)?|/part\.parquet", "", message)


def require_version(version: object, name: object) -> None:
    if version != VERSION:
        raise InputError(f"{name}: it has version {version}, and this din reads version {VERSION}.\n  Upgrade din.")


def read_manifest(root: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((root / MANIFEST).read_bytes())
        require_version(manifest["version"], root / MANIFEST)
        is_sound = all(name.split("/")[0] in ENTRIES and ".." not in name.split("/") for name in manifest["files"])
    except OSError as error:
        advice = "Name a folder that save() wrote. din.load opens a run of din_train"
        raise InputError(f"{root / MANIFEST}: cannot read: {error.strerror}.\n  {advice}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        is_sound = False
    if not is_sound:
        raise InputError(f"{root / MANIFEST}: the file is damaged.\n  Copy it from a backup, or save the model anew.")
    return manifest


def load_bundle(folder: Place) -> Bundle:
    root = Path(folder)
    facts = read_manifest(root)
    del facts["version"]
    try:
        return Bundle({name: (root / name).read_bytes() for name in facts.pop("files")}, facts)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot read: {error.strerror}.\n  Copy the whole folder.") from None
