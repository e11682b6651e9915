"""A saved model: scores, rankings, and the inputs of its ONNX graph."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from din import _engine
from din._exit import engine_call
from din._lists import Pairs
from din._log import Log
from din._results import by_task, ranks_within, warn_of
from din._tables import Data, Place, as_file, stream_of, to_ids, to_table


class Ranking(TypedDict):
    """The columns that `din_score --candidates` writes. `row` and `rank` count from 1.

    A model with tasks adds `score_NAME` for each.
    """

    row: NDArray[np.int64]
    rank: NDArray[np.int64]
    item: NDArray[np.object_]
    score: NDArray[np.float32]


class Model:
    """Any number of threads may use one at once. Its methods release the GIL, and Ctrl-C stops them.

    `data` is a pandas or Arrow table, or a dict of columns. `pairs` says what the second member of a column
    `(values, second)` holds, where it could be either. `blend` gives some tasks other weights in the score.
    """

    def __init__(self, service: "_engine.Service") -> None:
        self._service = service

    @property
    def device(self) -> str:
        return _engine.device(self._service)

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(_engine.columns(self._service)))

    @property
    def tasks(self) -> list[str]:
        """The names of its tasks. There are none if its config has no `tasks`."""
        return _engine.tasks(self._service)

    def reload(self) -> None:
        """Loads the same path again. Calls under way end on the old model, which stays in use if this raises."""
        with engine_call():
            _engine.reload(self._service)

    def score(
        self, data: Data, *, pairs: Pairs = None, blend: Mapping[str, float] | None = None
    ) -> NDArray[np.float32]:
        """Each row's click probability or, for a model with tasks, their blend."""
        with engine_call():
            scores, _, _, suspicions = _engine.score(self._service, self._stream(data, pairs), dict(blend or {}))
        warn_of(suspicions)
        return np.frombuffer(scores, np.float32)

    def score_tasks(
        self, data: Data, *, pairs: Pairs = None, blend: Mapping[str, float] | None = None
    ) -> dict[str, NDArray[np.float32]]:
        """The columns that `din_score` writes: `score`, and `score_NAME` for each task."""
        with engine_call():
            scores, tasks, task_scores, suspicions = _engine.score(
                self._service, self._stream(data, pairs), dict(blend or {})
            )
        warn_of(suspicions)
        return {"score": np.frombuffer(scores, np.float32)} | by_task(tasks, task_scores)

    def score_log(
        self,
        events: Data | Place,
        *,
        since: Any = None,
        pairs: Data | Place | None = None,
        items: Data | Place | None = None,
        users: Data | Place | None = None,
        earlier: Data | Place | None = None,
        item_vectors: Data | Place | None = None,
        as_of: Any = None,
        blend: Mapping[str, float] | None = None,
    ) -> dict[str, NDArray[np.float32]]:
        """The columns that `din_score --events` writes, for the events `since` a time or for the rows of `pairs`.

        Each file may be a table instead, and `item_vectors` a matrix.
        """
        files = {
            "events": events,
            "pairs": pairs,
            "items": items,
            "users": users,
            "earlier": earlier,
            "item_vectors": item_vectors,
        }
        with tempfile.TemporaryDirectory() as folder, engine_call():
            given = {name: as_file(one, Path(folder, name)) for name, one in files.items() if one is not None}
            given |= {"since": str(since or ""), "as_of": str(as_of or "")}
            scores, tasks, task_scores, suspicions = _engine.score_log(self._service, given, dict(blend or {}))
        warn_of(suspicions)
        return {"score": np.frombuffer(scores, np.float32)} | by_task(tasks, task_scores)

    def open_log(
        self,
        events: Data | Place,
        *,
        items: Data | Place | None = None,
        users: Data | Place | None = None,
        earlier: Data | Place | None = None,
        item_vectors: Data | Place | None = None,
        as_of: Any = None,
        block: Iterable[object] = (),
        catalogue_where: str = "",
    ) -> Log:
        """Reads a log into memory, to recommend from it. The ids in `block` are never recommended."""
        blocked = to_ids(block)
        files = {"events": events, "items": items, "users": users, "earlier": earlier, "item_vectors": item_vectors}
        if len(blocked):
            files["block"] = {_engine.item_column(self._service): blocked}
        with tempfile.TemporaryDirectory() as folder, engine_call():
            given = {name: as_file(one, Path(folder, name)) for name, one in files.items() if one is not None}
            return Log(
                _engine.open_log(self._service, given | {"as_of": str(as_of or ""), "catalogue_where": catalogue_where})
            )

    def rank(
        self,
        data: Data,
        candidates: Data,
        top: int,
        *,
        exclude_seen: bool = False,
        pairs: Pairs = None,
        blend: Mapping[str, float] | None = None,
    ) -> Ranking:
        """The `top` best candidates for each row. They have the item's columns, and any other that `data` lacks."""
        with engine_call():
            counted, items, scores, tasks, task_scores, suspicions = _engine.rank(
                self._service,
                self._stream(data, pairs),
                self._stream(candidates, pairs),
                top,
                exclude_seen,
                dict(blend or {}),
            )
        warn_of(suspicions)
        counts = np.frombuffer(counted, np.int64)
        ranking: dict[str, NDArray[Any]] = {
            "row": np.repeat(np.arange(1, len(counts) + 1), counts),
            "rank": ranks_within(counts),
            "item": np.array(items, object),
            "score": np.frombuffer(scores, np.float32),
        }
        return cast(Ranking, ranking | by_task(tasks, task_scores))

    def onnx_inputs(self, data: Data, *, pairs: Pairs = None, one_history: bool = False) -> dict[str, NDArray[Any]]:
        """These rows as the feed of the graph that `din_export` writes for this model.

        With `one_history` it is for the flag of that name, and holds the first row's histories alone.
        """
        with engine_call():
            arrays = _engine.flatten(self._service, self._stream(data, pairs), one_history)
        feed = {}
        for name, values, kind, parts in arrays:
            array = np.array(values, object) if kind == "object" else np.frombuffer(values, kind)
            feed[name] = array.reshape(-1, parts) if parts else array
        return feed

    def _stream(self, data: Data, pairs: Pairs) -> object:
        return stream_of(to_table(data, pairs, self.columns + _engine.source_columns(self._service)))


def load(path: str | os.PathLike[str], *, device: str = "auto", threads: int = 0, verify: bool = True) -> Model:
    """Opens a model/ folder, or its run's. `threads=0` is all cores. `verify` reads a large model through."""
    with engine_call():
        return Model(_engine.load(os.fspath(path), device, threads, verify))


def hash_rows(
    ids: Iterable[object], rows: int, parts: int = 1, *, rule: Literal["by_value", "as_written"] = "by_value"
) -> NDArray[np.int64]:
    """The indices [ids, parts] that an exported graph takes for a hashed table of so many rows.

    `rule` is the model's `data.ids`.
    """
    texts = ("" if one is None or one != one else str(one) for one in ids)
    return np.array([_engine.hashed_rows(text, rows, parts, rule == "as_written") for text in texts], np.int64).reshape(
        -1, parts
    )
