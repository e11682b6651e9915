"""A model's log and catalogue in memory: the top items for its users."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from din import _engine
from din._exit import engine_call
from din._results import by_task, ranks_within, warn_of
from din._tables import Data, stream_of, to_table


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
    ) -> dict[str, NDArray[Any]]:
        """The columns that `din_score --top` writes, for all users, a list of ids, or a table with the user's column.

        `candidates` has a user and an item in each row, and takes the place of the catalogue.
        """
        if isinstance(users, list):
            users = {self._service.keys()[0]: users}
        with engine_call():
            streams = [None if table is None else stream_of(to_table(table, None)) for table in (users, candidates)]
            ids, counted, items, scores, tasks, task_scores, suspicions = self._service.top(
                streams[0], streams[1], top, exclude_seen, dict(blend or {})
            )
        warn_of(suspicions)
        counts = np.frombuffer(counted, np.int64)
        return {
            "user": np.repeat(np.array(ids, object), counts),
            "rank": ranks_within(counts),
            "item": np.array(items, object),
            "score": np.frombuffer(scores, np.float32),
            **by_task(tasks, task_scores),
        }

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
            _, _, best, scores, tasks, task_scores, suspicions = self._service.rank(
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
