"""A model's log and catalogue in memory: the top items for its users."""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from din import _engine
from din._exit import engine_call
from din._results import by_task, ranks_within, warn_of
from din._tables import Data, stream_of, to_table


def to_json(value: Any) -> str:
    """Arrays and sets become lists, and times their text."""

    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else list(other) if isinstance(other, set) else str(other)

    return json.dumps(value, default=plain)


def rules_of(where: Mapping[str, Any] | None, cap: Mapping[str, int] | None, offset: int) -> str:
    return to_json({"where": dict(where or {}), "cap": dict(cap or {}), "offset": offset})


class Log:
    """Any number of threads may use one at once. It keeps the model as it was when `Model.open_log` made it."""

    def __init__(self, service: _engine.LogService) -> None:
        self._service = service

    def top(
        self,
        top: int,
        users: Data | list[Any] | None = None,
        *,
        candidates: Data | None = None,
        exclude_seen: bool = False,
        blend: Mapping[str, float] | None = None,
        where: Mapping[str, Any] | None = None,
        exclude: Data | None = None,
        cap: Mapping[str, int] | None = None,
        offset: int = 0,
        history: Data | None = None,
        explain: bool = False,
    ) -> dict[str, NDArray[Any]]:
        """The columns that `din_score --top` writes, for all users, a list of ids, or a table with the user's column.

        `candidates` has a user and an item in each row, and takes the place of the catalogue. `exclude` has such rows
        too. `history` has events that follow their users' past, and without `users` names them. `where`, `cap` and
        `offset` are those of the server's /rank.
        """
        if isinstance(users, list):
            users = {self._service.keys()[0]: users}
        tables = {"users": users, "candidates": candidates, "exclude": exclude, "history": history}
        with engine_call():
            streams = {name: stream_of(to_table(table, None)) for name, table in tables.items() if table is not None}
            ids, counted, items, scores, tasks, task_scores, suspicions, because = self._service.top(
                streams, top, exclude_seen, dict(blend or {}), rules_of(where, cap, offset), explain
            )
        warn_of(suspicions)
        counts = np.frombuffer(counted, np.int64)
        return {
            "user": np.repeat(np.array(ids, object), counts),
            "rank": ranks_within(counts) + offset,
            "item": np.array(items, object),
            "score": np.frombuffer(scores, np.float32),
            **by_task(tasks, task_scores),
            **({"because": np.fromiter(because, object, len(because))} if explain else {}),
        }

    def similar(
        self,
        items: Iterable[object],
        top: int,
        *,
        where: Mapping[str, Any] | None = None,
        exclude: Iterable[object] = (),
        cap: Mapping[str, int] | None = None,
        offset: int = 0,
    ) -> dict[str, NDArray[Any]]:
        """The columns that `din_score --similar` writes: `item`, `rank`, `similar`, and their cosine as `score`."""
        asked, left_out = ([ids] if isinstance(ids, str) else list(map(str, ids)) for ids in (items, exclude))
        with engine_call():
            ids, counted, nearest, scores, *_ = self._service.similar(
                asked, left_out, top, rules_of(where, cap, offset)
            )
        counts = np.frombuffer(counted, np.int64)
        return {
            "item": np.repeat(np.array(ids, object), counts),
            "rank": ranks_within(counts) + offset,
            "similar": np.array(nearest, object),
            "score": np.frombuffer(scores, np.float32),
        }

    def add_events(self, events: Data) -> dict[str, Any]:
        """Does as the server's POST /events, and returns its answer. Like the next four, it changes no file."""
        return self._post("events", events)

    def put_items(self, items: Data) -> dict[str, Any]:
        """Sets the table's columns of those items, and keeps their others."""
        return self._post("items", items)

    def put_users(self, users: Data) -> dict[str, Any]:
        """Does the same for users."""
        return self._post("users", users)

    def delete_item(self, item: object) -> None:
        """The item is never returned, until it is put again."""
        self._call("DELETE", "/items/" + quote(str(item), safe=""))

    def forget_user(self, user: object) -> None:
        """The user becomes as one who was never seen."""
        self._call("DELETE", "/users/" + quote(str(user), safe=""))

    def _post(self, kind: str, rows: Data) -> dict[str, Any]:
        return self._call("POST", "/" + kind, to_json({kind: to_table(rows, None).to_pylist()}))

    def _call(self, method: str, path: str, body: str = "") -> dict[str, Any]:
        with engine_call():
            answer: dict[str, Any] = json.loads(self._service.call(method, path, body))
        return answer

    def rank(
        self,
        user: object,
        items: Iterable[object],
        top: int,
        *,
        exclude_seen: bool = False,
        blend: Mapping[str, float] | None = None,
    ) -> dict[str, NDArray[Any]]:
        """One user's best among some ids, as `item`, `score` and each task's score. It is the quickest call."""
        with engine_call():
            _, _, best, scores, tasks, task_scores, suspicions, _ = self._service.rank(
                user, items, top, exclude_seen, dict(blend or {})
            )
        warn_of(suspicions)
        return {
            "item": np.array(best, object),
            "score": np.frombuffer(scores, np.float32),
            **by_task(tasks, task_scores),
        }

    def item_vectors(self) -> tuple[list[str], NDArray[np.float32]]:
        """The catalogue's ids, and a shortlist's vectors of them as [items, width]."""
        with engine_call():
            items, vectors = self._service.item_vectors()
        return items, np.frombuffer(vectors, np.float32).reshape(len(items), -1)
