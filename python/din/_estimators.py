"""Ranker and Recommender: din in the manner of scikit-learn."""

import html
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from din import _engine, _fitting
from din._bundle import VERSION, Bundle, load_bundle, parquet_bytes, require_version
from din._engine import InputError
from din._exit import engine_call
from din._frames import Frame, Ids, as_columns, column_named, library_of, to_frame
from din._log import id_texts
from din._model import load
from din._tables import Data, Place, is_table, to_ids, to_json, to_table

Self = TypeVar("Self", bound="Estimator")


class NotFittedError(ValueError, AttributeError):
    """The estimator has been neither fitted nor loaded."""


def known(figures: Mapping[str, Any]) -> dict[str, Any]:
    return {name: figure for name, figure in figures.items() if figure is not None}


class Opened:
    """A bundle's model and log in the engine, which needs no file from then on."""

    def __init__(self, bundle: Bundle, device: str, threads: int) -> None:
        self.bundle, self.place = bundle, (device, threads)
        with bundle.on_disk("model", "log") as root:
            self.model = _fitting.quietly(lambda: load(root, device=device, threads=threads), root)
            paths: dict[str, Any] = bundle.log_paths(root)
            self.log = _fitting.quietly(lambda: self.model.open_log(**paths), root)
        self.keys = dict(zip(("user", "item", "time"), self.log.keys))
        texts_of = partial(id_texts, self.log)
        self.ids = {kind: Ids(_fitting.known_ids(bundle, kind), texts_of) for kind in _fitting.KINDS}

    def frame(self, columns: dict[str, Any], kinds: Mapping[str, str], given: list[Any], like: object) -> Frame:
        """`kinds` says which columns hold users or items. The `given` tables may have ids that the log lacks."""
        facts, dtypes = self.bundle.facts, {}
        library = library_of(like) or facts["library"]
        for name, kind in kinds.items():
            tables = [table for table in given if table is not None]
            strangers = [table[own] for table in tables if (own := column_named(self.keys[kind], table.column_names))]
            if name == "because":
                past = self.ids[kind].of_texts((item for items in columns[name] for item in items), strangers)
                columns[name] = pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, columns[name])]), past)
                continue
            columns[name] = self.ids[kind].of_texts(columns[name], strangers)
            if (
                library == facts["library"]
                and columns[name].type == self.ids[kind].values.type
                and not columns[name].null_count
            ):
                dtypes[name] = facts["dtypes"][kind]
        return to_frame(columns, library, dtypes)


class Estimator:
    """What both classes share. Any number of threads may call a fitted one."""

    def __init__(
        self,
        *,
        set: Mapping[str, Any] | None = None,
        device: str = "auto",
        threads: int = 0,
        progress: bool = True,
        **flags: Any,
    ) -> None:
        self._params = {**flags, "set": set, "device": device, "threads": threads, "progress": progress}
        self._bundle: Bundle | None = None
        self._opened: Opened | None = None

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("_params", {}):
            return self._params[name]
        if isinstance(getattr(type(self), name, None), property):
            self._fitted()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        (self._params if name in self.__dict__.get("_params", {}) else self.__dict__)[name] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._params)

    def set_params(self: Self, **params: Any) -> Self:
        """`device` and `threads` apply at once, and the others to the next fit."""
        self._params.update(params)
        return self

    def clone(self: Self) -> Self:
        """An estimator with the same parameters that is not fitted."""
        return type(self)(**self._params)

    def fit(
        self: Self,
        events: Data | Place,
        items: Data | Place | None = None,
        users: Data | Place | None = None,
        *,
        earlier: Data | Place | None = None,
        item_vectors: Data | Place | None = None,
    ) -> Self:
        """Does as `din_init` and `din_train`. Each input is a table or a file, and `item_vectors` may be a matrix.

        It holds the newest events out to choose and measure the model, and then learns those too. With `valid_from` or
        `test_from`, or in a log without times, they stay held out.
        """
        flags = {name: value for name, value in self._params.items() if value is not None}
        options = {name: flags.pop(name) for name in ("device", "threads", "progress")} | {"check": self._check_config}
        sets = json.loads(to_json(flags.pop("set", {})))
        inputs = {"events": events, "items": items, "users": users, "earlier": earlier, "item_vectors": item_vectors}
        if misplaced := sorted(flags.keys() & inputs.keys()):
            raise InputError(f"{misplaced[0]} is data, and no parameter.\n  Give it to fit().")
        self._adopt(_fitting.fit(inputs, self._usual_flags(flags) | flags, sets, options))
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        time: Any = None,
        candidates: Any = None,
        exclude: Any = None,
        history: Data | None = None,
        where: Mapping[str, Any] | None = None,
        cap: Mapping[str, int] | None = None,
        offset: int = 0,
        blend: Mapping[str, float] | None = None,
        explain: bool = False,
    ) -> Frame:
        """Each user's `k` best items, as `din_score --top` gives them: user, rank, item, score, and any tasks' scores.

        `users` are ids, by default all. They may be a table, which can give each a time and a context. Otherwise the
        lists are as of `time`, or of the log's end. `candidates` and `exclude` are items, or a table of users and
        items. `history` has events that follow their users' past, and are not kept.
        """
        opened = self._open()
        user, item = opened.keys["user"], opened.keys["item"]
        asked = (
            None if users is None else to_table(as_columns(users) if is_table(users) else {user: to_ids(users)}, None)
        )
        if asked is None and (
            time is not None or not all(one is None or is_table(one) for one in (candidates, exclude))
        ):
            raise InputError("a time, or plain items as candidates or to exclude, need users.\n  Name them.")
        if asked is not None and time is not None:
            asked = asked.append_column(opened.keys["time"], pa.repeat(to_ids(time)[0], len(asked)))

        def pairs(given: Any) -> pa.Table | None:
            if given is None or is_table(given):
                return None if given is None else to_table(as_columns(given), None)
            assert asked is not None
            ids, own = to_ids(given), asked[column_named(user, asked.column_names) or user].unique()
            places = np.arange(len(own) * len(ids))
            return pa.table({user: own.take(places // max(len(ids), 1)), item: ids.take(places % max(len(ids), 1))})

        tables = {"candidates": pairs(candidates), "exclude": pairs(exclude), "history": pairs(history)}
        rules: dict[str, Any] = {"where": where, "cap": cap, "offset": offset, "blend": blend, "explain": explain}
        lists = opened.log.top(k, asked, exclude_seen=exclude_seen, **(rules | tables))
        kinds = {"user": "user", "item": "item"} | ({"because": "item"} if explain else {})
        return opened.frame(lists, kinds, [asked, *tables.values()], users)

    def similar(
        self,
        items: Any,
        k: int = 10,
        *,
        exclude: Any = (),
        where: Mapping[str, Any] | None = None,
        cap: Mapping[str, int] | None = None,
        offset: int = 0,
    ) -> Frame:
        """Each item's `k` nearest, by a shortlist's vectors: item, rank, similar, and their cosine as score."""
        opened = self._open()
        lists = opened.log.similar(items, k, exclude=exclude, where=where, cap=cap, offset=offset)
        return opened.frame(lists, {"item": "item", "similar": "item"}, [], items)

    def add_events(
        self: Self,
        events: Data | None,
        items: Data | Place | None = None,
        users: Data | Place | None = None,
        *,
        item_vectors: Data | Place | None = None,
    ) -> Self:
        """Adds events to the log, so that histories and counters have them. It learns nothing.

        The other inputs replace those that it has, whole. Each call reads the log again, so add events in batches.
        """
        others = {"items": items, "users": users, "item_vectors": item_vectors}
        self._adopt(_fitting.with_events(self._fitted(), events, others))
        return self

    def update(
        self: Self,
        events: Data | None = None,
        items: Data | Place | None = None,
        users: Data | Place | None = None,
        *,
        item_vectors: Data | Place | None = None,
        from_scratch: bool = False,
        force: bool = False,
    ) -> Self:
        """Does as add_events(), and then learns all that is new, as `din_update` does. `updates_` gets its decision.

        If the new rows look spoiled or the new model is worse, the old one stays, with a DataWarning.
        """
        others = {"items": items, "users": users, "item_vectors": item_vectors}
        bundle = _fitting.with_events(self._fitted(), events, others)
        place = {"device": self.device, "threads": self.threads}
        self._adopt(_fitting.updated(bundle, from_scratch=from_scratch, force=force, **place))
        return self

    def evaluate(self, events: Data | None = None) -> dict[str, Any]:
        """The figures on some events that it has not learned or, without any, on those that fit() held out.

        Each is scored as of its time, from the log that the model holds. With labels the figures are AUC and the like,
        and for clicks alone their ranks in the catalogue.
        """
        if events is None:
            return known(self.metrics_["test"] or self.metrics_["valid"])
        opened = self._open()
        bundle = opened.bundle.with_files({"log/pairs/part.parquet": parquet_bytes(as_columns(events))})
        with bundle.on_disk("log") as root, engine_call():
            given = bundle.log_paths(root) | {"pairs": str(root / "log/pairs/part.parquet")}
            return known(json.loads(_fitting.quietly(lambda: _engine.measure(opened.model._service, given), root)))

    @property
    def metrics_(self) -> dict[str, Any]:
        """What fit() measured, as in a run's metrics.json."""
        return dict(self._fitted().json("metrics.json"))

    @property
    def config_(self) -> dict[str, Any]:
        """The config that `din_init` wrote. `set` changes its keys."""
        return dict(self._fitted().json(_fitting.CONFIG))

    @property
    def description_(self) -> str:
        """What `din_init` made of each column, and why it chose this model."""
        return str(self._fitted().facts["description"])

    @property
    def updates_(self) -> list[dict[str, Any]]:
        """For each update(), its line of `din_update`'s history."""
        return list(self._fitted().facts["updates"])

    def save(self, folder: Place) -> None:
        """Writes the model with its log, whole or not at all. `din_serve --model FOLDER` serves it."""
        bundle = self._fitted()
        facts = {"class": self._kind(), "params": json.loads(to_json(self._params))}
        replace(bundle, facts=facts | bundle.facts).save(folder)

    @classmethod
    def load(cls: type[Self], folder: Place, *, device: str = "auto", threads: int = 0) -> Self:
        bundle = load_bundle(folder)
        if (kind := bundle.facts.pop("class")) != cls._kind():
            raise InputError(f"{Path(folder)}: it holds a {kind}.\n  Open it with din.{kind}.load.")
        estimator = cls(**bundle.facts.pop("params") | {"device": device, "threads": threads})
        estimator._adopt(bundle)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        bundle = self._bundle and {"files": self._bundle.files, "facts": self._bundle.facts}
        return {"version": VERSION, "params": dict(self._params), "bundle": bundle}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version(state["version"], "the pickle")
        self.__dict__.update(
            _params=state["params"], _bundle=state["bundle"] and Bundle(**state["bundle"]), _opened=None
        )

    def __sklearn_is_fitted__(self) -> bool:
        return self._bundle is not None

    def __repr__(self) -> str:
        usual = type(self)()._params
        given = (
            f"{name}={value!r}"
            for name, value in self._params.items()
            if value is not usual.get(name) and repr(value) != repr(usual.get(name))
        )
        return f"{type(self).__name__}({', '.join(given)})"

    def _repr_html_(self) -> str:
        title = f"<pre>{html.escape(repr(self))}</pre>"
        if self._bundle is None:
            return title
        report = html.escape(self._bundle.files["report.html"].decode())
        return (
            f"{title}<details><summary>Its log</summary><pre>{html.escape(self.description_)}</pre></details>"
            f'<iframe sandbox="allow-scripts" style="width: 100%; height: 640px; border: 0" srcdoc="{report}"></iframe>'
        )

    @classmethod
    def _kind(cls) -> str:
        return "Ranker" if issubclass(cls, Ranker) else "Recommender"

    def _usual_flags(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def _check_config(self, config: Mapping[str, Any]) -> None:
        """Raises InputError if what `din_init` wrote is no model of this class."""

    def _fitted(self) -> Bundle:
        if self._bundle is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted.\n  Call fit() first.")
        return self._bundle

    def _adopt(self, bundle: Bundle) -> None:
        """Nothing changes unless the engine can read it."""
        self._opened = Opened(bundle, self.device, self.threads)
        self._bundle = bundle

    def _open(self) -> Opened:
        if self._opened is None or self._opened.place != (self.device, self.threads):
            self._opened = Opened(self._fitted(), self.device, self.threads)
        return self._opened


class Ranker(Estimator):
    """Predicts outcomes, such as clicks and likes, from a log of what was shown.

        ranker = din.Ranker(label=["click", "like"], keep="tab").fit(events, items=items)
        ranker.predict(pairs)

    It takes the flags of `din_init`, with underscores for dashes. `set` changes keys of the config, as in
    {"train.epochs": 2}. `threads=0` is all cores.
    """

    def __init__(self, label: Any = None, **params: Any) -> None:
        super().__init__(label=label, **params)

    def predict(self, pairs: Data, *, blend: Mapping[str, float] | None = None) -> NDArray[np.float32]:
        """Each row's score, as by `din_score --pairs`: the blend of the tasks, by default the first label's chance.

        A row has a user, an item, any `keep` columns, and perhaps a time. Without one it is as of the log's end.
        """
        return self._open().log.score(as_columns(pairs), blend=blend)["score"]

    def predict_tasks(self, pairs: Data, *, blend: Mapping[str, float] | None = None) -> Frame:
        """The same as a frame, with `score` and each task's `score_NAME`. A pandas frame keeps its index."""
        opened = self._open()
        frame = opened.frame(opened.log.score(as_columns(pairs), blend=blend), {}, [], pairs)
        return frame.set_axis(pairs.index) if library_of(pairs) == "pandas" else frame

    def _check_config(self, config: Mapping[str, Any]) -> None:
        if "tasks" not in config:
            raise InputError(
                'a Ranker needs an outcome.\n  Name one, as in label="click". For clicks alone, use din.Recommender.'
            )


class Recommender(Estimator):
    """Finds each user's best items in the whole catalogue, from a log of clicks.

        model = din.Recommender().fit(clicks, items=items)
        model.recommend([7, 9], k=10)

    It takes the same parameters as a Ranker. With a `label`, it finds candidates and ranks them by its tasks.
    """

    def _usual_flags(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        return {"shortlist": True} if flags.keys() & {"label", "rating", "slates", "clicked"} else {}
