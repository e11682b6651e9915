"""A model's log and catalogue in memory: the top items for its users."""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from din import _engine
from din._exit import engine_call
from din._results import by_task, ranks_within, warn_of
from din._tables import Data, is_table, json_rows, stream_of, to_ids, to_json, to_table


def rules_of(where: Mapping[str, Any] | None, cap: Mapping[str, int] | None, offset: int) -> str:
    return to_json({"where": dict(where or {}), "cap": dict(cap or {}), "offset": offset})


class Log:
    """Any number of threads may use one at once. It keeps the model as it was when `Model.open_log` made it."""

    def __init__(self, feed: "_engine.Feed") -> None:
        self._feed = feed

    @property
    def keys(self) -> list[str]:
        """The names of the log's columns for the user, the item and the time."""
        return _engine.keys(self._feed)

    def score(self, pairs: Data, *, blend: Mapping[str, float] | None = None) -> dict[str, NDArray[np.float32]]:
        """The columns that `din_score --pairs` writes. A missing `keep` column is as in the user's last event."""
        with engine_call():
            stream = stream_of(to_table(pairs, None))
            scores, tasks, task_scores, suspicions = _engine.score_pairs(self._feed, stream, dict(blend or {}))
        warn_of(suspicions)
        return {"score": np.frombuffer(scores, np.float32)} | by_task(tasks, task_scores)

    def top(
        self,
        top: int,
        users: Data | Iterable[object] | None = None,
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
        """The columns that `din_score --top` writes, for all users, some ids, or a table with the user's column.

        `candidates` has a user and an item in each row, and takes the place of the catalogue. `exclude` has such rows
        too. `history` has events that follow their users' past, and without `users` names them. `where`, `cap` and
        `offset` are those of the server's /rank.
        """
        if users is not None and not is_table(users):
            users = {self.keys[0]: to_ids(users)}
        tables = {"users": users, "candidates": candidates, "exclude": exclude, "history": history}
        with engine_call():
            streams = {name: stream_of(to_table(table, None)) for name, table in tables.items() if table is not None}
            ids, counted, items, scores, tasks, task_scores, suspicions, because = _engine.top(
                self._feed, streams, top, exclude_seen, dict(blend or {}), rules_of(where, cap, offset), explain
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
        asked, left_out = (id_texts(self, to_ids(ids)) for ids in (items, exclude))
        with engine_call():
            ids, counted, nearest, scores, *_ = _engine.similar(
                self._feed, asked, left_out, top, rules_of(where, cap, offset)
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
        return self._call("POST", "/" + kind, f'{{"{kind}": [{", ".join(json_rows(to_table(rows, None)))}]}}')

    def _call(self, method: str, path: str, body: str = "") -> dict[str, Any]:
        with engine_call():
            answer: dict[str, Any] = json.loads(_engine.call(self._feed, method, path, body))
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
        ids = list(map(str, items))
        with engine_call():
            _, _, best, scores, tasks, task_scores, suspicions, _ = _engine.rank_for_user(
                self._feed, str(user), ids, top, exclude_seen, dict(blend or {})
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
            items, vectors = _engine.item_vectors(self._feed)
        return items, np.frombuffer(vectors, np.float32).reshape(len(items), -1)


def id_texts(log: Log, ids: pa.Array) -> list[str]:
    """The text by which the engine knows each of those ids."""
    with engine_call():
        return _engine.id_texts(log._feed, stream_of(pa.table({"id": ids}))) if len(ids) else []
