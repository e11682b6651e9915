"""Ranker and Recommender, held to the commands and to the types that their data came in."""

import csv
import datetime
import json
import pickle
import tempfile
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.base
from conftest import ROOT, command, numbers

import din

QUICK = {"set": {"train.epochs": 2}, "device": "cpu", "progress": False}
START = pd.Timestamp("2024-03-01")


def invent(count, first_day=0, days=10, seed=1):
    """A user likes the items of one category in four."""
    random = np.random.default_rng(seed)
    user, item = random.integers(60, size=count), random.integers(100, 140, size=count)
    click = random.random(count) < np.where(user % 4 == item % 4, 0.8, 0.1)
    seconds = np.sort(random.integers(first_day * 86_400, (first_day + days) * 86_400, size=count))
    columns = {"user": user.astype("int32"), "item": item, "time": START + pd.to_timedelta(seconds, "s")}
    return pd.DataFrame(
        columns | {"tab": [f"t{one % 3}" for one in seconds], "click": click, "like": click & (item % 2 > 0)}
    )


EVENTS, LATER = invent(4000), invent(400, 10, 1, seed=2)
ITEMS = pd.DataFrame({"item": range(100, 141), "category": [f"c{item % 4}" for item in range(100, 141)]})
PAIRS = invent(60, seed=3)[["user", "item", "tab"]].assign(user=lambda rows: rows.user + 5)


def clicks_of(events):
    return events.loc[events.click, ["user", "item", "time"]]


CLICKS = clicks_of(EVENTS).drop_duplicates(["user", "item"])


@pytest.fixture(scope="module")
def ranker():
    return din.Ranker(label=["click", "like"], keep="tab", **QUICK).fit(EVENTS, items=ITEMS)


@pytest.fixture(scope="module")
def recommender():
    return din.Recommender(**QUICK).fit(CLICKS, items=ITEMS)


def copy_of(model):
    return pickle.loads(pickle.dumps(model))


def scored(*flags):
    lines = list(csv.DictReader(command("din_score", "--device=cpu", "--output=-", *flags).splitlines()))
    return {name: [line[name] for line in lines] for name in lines[0]}


def as_files(folder, **tables):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return [f"--{name}={folder / name}.csv" for name in tables]


@pytest.mark.parametrize("has_times", [False, True])
def test_predictions_are_those_of_din_score(ranker, tmp_path, has_times):
    pairs = PAIRS.assign(time=EVENTS.time.to_numpy()[::-1][:3000:50]) if has_times else PAIRS
    ranker.save(tmp_path / "shop")
    theirs = scored("--model", tmp_path / "shop", *as_files(tmp_path, events=EVENTS, items=ITEMS, pairs=pairs))

    ours = ranker.predict_tasks(pairs.set_axis(range(7, 67)))
    assert list(ours.columns) == ["score", "score_click", "score_like"] and list(ours.index) == list(range(7, 67))
    for name in ours:
        np.testing.assert_array_equal(ours[name], numbers(theirs[name]))
    np.testing.assert_array_equal(ranker.predict(pairs), ours.score)
    np.testing.assert_array_equal(ranker.predict(pairs, blend={"click": 0, "like": 1}), ours.score_like)


def test_lists_are_those_of_din_score_and_a_saved_model_brings_its_log(recommender, tmp_path):
    recommender.save(tmp_path / "shop")
    flags = "--model", tmp_path / "shop", "--top=5", "--exclude-seen"
    theirs = scored(*flags, *as_files(tmp_path, events=CLICKS, items=ITEMS))
    assert scored(*flags) == theirs

    ours = recommender.recommend(k=5)
    assert list(ours.columns) == ["user", "rank", "item", "score"]
    for name in "user", "rank", "item":
        assert list(map(str, ours[name])) == theirs[name]
    np.testing.assert_array_equal(ours.score, numbers(theirs["score"]))
    assert ours.merge(CLICKS, on=["user", "item"]).empty


def test_fit_with_named_splits_gives_the_commands_weights(tmp_path):
    days = {"valid_from": pd.Timestamp("2024-03-09T01:00+01:00"), "test_from": np.datetime64("2024-03-10")}
    din.Ranker("click", gap=datetime.timedelta(minutes=1), **days, **QUICK).fit(EVENTS).save(tmp_path / "ours")
    flags = "--label=click", "--gap=1m", "--valid-from=2024-03-09", "--test-from=2024-03-10"
    command("din_init", *as_files(tmp_path, events=EVENTS), *flags, "--output", tmp_path / "log.json")
    command(
        "din_train",
        "--config",
        tmp_path / "log.json",
        "--set=train.epochs=2",
        "--device=cpu",
        "--output",
        tmp_path / "run",
    )

    assert len({(tmp_path / name / "model/weights.safetensors").read_bytes() for name in ("ours", "run")}) == 1


def test_fit_learns_the_held_out_events_too(ranker):
    assert pd.Timestamp(ranker.metrics_["learned_until"]) > EVENTS.time.max().tz_localize("UTC")


@pytest.mark.parametrize("dtype", ["int16", "uint64", "Int64", "float64", "str", "object", "category"])
def test_pandas_ids_keep_their_type(dtype):
    def typed(ids):
        return (ids.map("{}.0".format) if dtype in ("str", "object") else ids).astype(dtype)

    clicks = CLICKS.assign(user=typed(CLICKS.user), item=typed(CLICKS["item"]))
    model = copy_of(din.Recommender(no_ranker=True, **QUICK).fit(clicks))
    lists, near = model.recommend(clicks.user[:3], 2), model.similar(clicks["item"].iloc[0], 2)

    assert list(lists.user) == list(clicks.user[:3].repeat(2))
    for ids, column in (lists.user, "user"), (lists["item"], "item"), (near["item"], "item"), (near.similar, "item"):
        assert str(ids.dtype) == str(clicks[column].dtype) and set(ids) <= set(clicks[column])


@pytest.mark.parametrize("library", [pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), pa.Table.from_pandas])
def test_frames_come_back_in_their_library(recommender, library):
    model = din.Recommender(**QUICK).fit(library(CLICKS.reset_index(drop=True)), items=library(ITEMS))
    lists = model.recommend([7, 9], k=3)

    assert isinstance(lists, pa.Table if library == pa.Table.from_pandas else pl.DataFrame)
    pd.testing.assert_frame_equal(lists.to_pandas(), recommender.recommend([7, 9], k=3))


@pytest.mark.parametrize(
    "users", [(7, 9), np.array([7, 9]), pd.Series([7, 9]), pd.Index([7, 9]), range(7, 10, 2), iter([7, 9]), [7.0, 9.0]]
)
def test_any_sequence_names_users(recommender, users):
    pd.testing.assert_frame_equal(recommender.recommend(users), recommender.recommend([7, 9]))


def test_one_id_and_strangers(recommender):
    assert list(recommender.recommend(np.int64(7), 2).user) == [7, 7]
    assert recommender.recommend(pl.Series([999]), 1)["user"].to_list() == [999]
    assert recommender.recommend([999], 1).user.dtype == "int32"
    assert list(recommender.recommend(["guest"], 1).user) == ["guest"]
    assert recommender.recommend([], 3).empty


def test_rules_times_and_reasons(recommender):
    lists = recommender.recommend([7, 9], 3, candidates=[101, 102, 103, 999], exclude={102}, exclude_seen=False)
    assert set(lists["item"]) == {101, 103, 999} and len(lists) == 6
    assert set(recommender.recommend([7], 4, where={"category": "c1"}, exclude_seen=False)["item"] % 4) == {1}
    assert set(recommender.recommend([7], 1, explain=True).because[0]) <= set(CLICKS["item"][CLICKS.user == 7])

    then = [
        START + pd.Timedelta(days=4),
        datetime.datetime(2024, 3, 5),
        np.datetime64("2024-03-05T00:00"),
        "2024-03-05",
    ]
    scores = {tuple(recommender.recommend([7], time=time).score) for time in [*then, datetime.date(2024, 3, 5)]}
    assert len(scores) == 1 and tuple(recommender.recommend([7]).score) not in scores


def test_added_events_count_as_in_one_file_and_survive_saving(ranker, tmp_path):
    model = copy_of(ranker).add_events(LATER[:150]).add_events(pl.from_pandas(LATER[150:]))
    model.save(tmp_path / "shop")
    files = as_files(tmp_path, events=pd.concat([EVENTS, LATER]), items=ITEMS, pairs=PAIRS)
    theirs = numbers(scored("--model", tmp_path / "shop", *files)["score"])

    assert not np.array_equal(theirs, ranker.predict(PAIRS))
    for one in model, copy_of(model), din.Ranker.load(tmp_path / "shop", device="cpu"):
        np.testing.assert_array_equal(one.predict(PAIRS), theirs)


def test_added_events_bring_new_ids_and_bad_ones_change_nothing(recommender):
    model = copy_of(recommender)
    best = model.recommend([7], 1)["item"][0]
    model.add_events([{"user": user, "item": best, "time": datetime.datetime(2024, 3, 12)} for user in (7, 500)])
    lists = model.recommend(k=1)
    assert lists.user.dtype == "int32" and 500 in set(lists.user) and best not in set(model.recommend([7])["item"])

    with pytest.raises(din.InputError, match="time"):
        model.add_events({"user": [7], "item": [101], "time": ["soon"]})
    pd.testing.assert_frame_equal(copy_of(model).recommend(k=1), lists)


def test_update_learns_new_events_as_din_update_does(ranker, tmp_path):
    model = copy_of(ranker).add_events(LATER)
    model.save(shop := tmp_path / "shop")
    sets = "--set=train.epochs=2", "--set=train.learn_held_out=true", "--device=cpu"
    command(
        "din_update", "--config", shop / "log/config.json", *sets, "--start-from", shop, "--output", tmp_path / "live"
    )
    model.update().save(shop)

    assert (model.updates_[0]["decision"], model.updates_[0]["new_rows"]) == ("promoted", len(LATER))
    assert len({(run / "model/weights.safetensors").read_bytes() for run in (shop, tmp_path / "live/current")}) == 1
    again = din.Ranker.load(shop, device="cpu").update().update(invent(400, 11, 1, seed=4))
    assert [line["decision"] for line in again.updates_] == ["promoted", "unchanged", "promoted"]


def test_the_first_update_already_refuses_a_spoiled_day(ranker):
    with pytest.warns(din.DataWarning, match="look spoiled"):
        model = copy_of(ranker).update(LATER.assign(click=False, like=False))
    assert model.updates_[0]["decision"] == "kept"


def test_a_recommender_updates_and_takes_a_new_catalogue(recommender):
    items = pd.concat([ITEMS, pd.DataFrame({"item": [777], "category": ["c1"]})])
    model = copy_of(recommender).update(clicks_of(LATER), items=items, force=True)
    assert model.updates_[0]["decision"] == "promoted"
    assert 777 in set(model.recommend([7], 50)["item"])


def test_evaluate_gives_the_commands_figures(ranker, recommender, tmp_path):
    ranker.save(tmp_path / "shop")
    scored("--model", tmp_path / "shop", *as_files(tmp_path, pairs=LATER), "--metrics", tmp_path / "figures.json")
    assert ranker.evaluate(LATER)["tasks"] == json.loads((tmp_path / "figures.json").read_text())["tasks"]
    assert ranker.evaluate().items() <= ranker.metrics_["test"].items() and ranker.evaluate()["auc"] > 0.7
    assert None not in ranker.evaluate().values()
    with pytest.raises(din.InputError, match="needs labels"):
        ranker.evaluate(PAIRS)

    clicks = clicks_of(LATER)[["user", "item"]]
    hits = recommender.recommend(k=10).merge(clicks, on=["user", "item"])
    assert recommender.evaluate(clicks)["hr@10"] == pytest.approx(len(hits) / len(clicks))


def test_the_order_of_each_users_items_is_that_of_pairs_as_of_one_time():
    ranker = din.Ranker("click", valid_from="2024-03-08", test_from="2024-03-09", **QUICK).fit(EVENTS, items=ITEMS)
    test = EVENTS[EVENTS.time >= "2024-03-09"]
    at_once = ranker.evaluate(test.assign(time=test.groupby("user").time.transform("min")))

    assert ranker.metrics_["user_order"]["gauc"] == pytest.approx(at_once["gauc"], abs=1e-12)
    assert at_once["gauc"] != ranker.evaluate()["gauc"]


def test_labels_give_a_recommender_both_stages_and_files_and_indexes_work(tmp_path):
    EVENTS.rename(columns={"user": "who"}).to_csv(tmp_path / "log.csv.gz", index=False)
    model = din.Recommender(label="click", user="who", **QUICK).fit(tmp_path / "log.csv.gz", ITEMS.set_index("item"))
    (tmp_path / "log.csv.gz").unlink()
    lists = model.add_events(LATER.rename(columns={"user": "who"})).recommend([7], 3, exclude_seen=False)
    assert lists.column_names == ["user", "rank", "item", "score", "score_click"] and len(lists) == 3


def test_inputs_of_several_formats_keep_their_names(tmp_path):
    shown = EVENTS[["user", "item", "time"]].rename_axis("impression")
    shown[EVENTS.click].assign(time=lambda rows: rows.time + pd.Timedelta("9s")).to_csv(tmp_path / "clicked.csv")
    flags = {"event_id": "impression", "derive": "click=[@input] = 'clicked'"}
    model = din.Ranker("click", **flags, **QUICK).fit([shown, tmp_path / "clicked.csv"], ITEMS)
    model.save(tmp_path / "shop")

    assert model.evaluate()["auc"] > 0.7
    theirs = scored("--model", tmp_path / "shop", *as_files(tmp_path, pairs=PAIRS))
    np.testing.assert_array_equal(model.predict(PAIRS), numbers(theirs["score"]))


def test_a_log_without_times():
    model = din.Recommender(**QUICK).fit(CLICKS[["user", "item"]]).add_events({"user": [7], "item": [101]})
    assert 101 not in set(model.recommend([7], 40)["item"])


def test_parameters_as_in_scikit_learn(ranker):
    for twin in sklearn.base.clone(ranker), ranker.clone():
        assert twin.get_params() == ranker.get_params() and twin.keep == "tab" and not hasattr(twin, "metrics_")
        with pytest.raises(din.NotFittedError):
            twin.predict(PAIRS)
    assert repr(din.Ranker("click").set_params(max_length=9)) == "Ranker(label='click', max_length=9)"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (din.Ranker(drop=["click", "like"]), "needs an outcome"),
        (din.Ranker(lable="click"), 'Did you mean "--label"'),
        (din.Ranker("klick"), '^events.*"klick"'),
        (din.Recommender(items=ITEMS), "Give it to fit"),
    ],
)
def test_mistakes_are_named(model, message):
    with pytest.raises(din.InputError, match=message):
        model.fit(EVENTS)


def test_pairs_of_strangers_alone_get_a_warning(ranker):
    with pytest.warns(din.DataWarning, match="none of these items"):
        ranker.predict(PAIRS.assign(item="x" + PAIRS["item"].astype(str)))


def test_it_shows_a_bar_and_its_report_and_leaves_no_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = din.Ranker("click", keep="<b>", device="cpu").fit(EVENTS.rename(columns={"tab": "<b>"}))
    model.predict(PAIRS), model.evaluate(LATER.rename(columns={"tab": "<b>"}))

    shown = capfd.readouterr()
    assert shown.out == "" and shown.err.count("\n") == 1 and "100%" in shown.err and "valid auc" in shown.err
    assert "<iframe" in model._repr_html_() and "<b>" not in model._repr_html_()
    assert list(tmp_path.iterdir()) == []


def test_saving_replaces_only_its_own_files(ranker, recommender, tmp_path):
    ranker.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    recommender.save(tmp_path)
    assert (tmp_path / "notes.txt").exists()
    with pytest.raises(din.InputError, match="din.Recommender.load"):
        din.Ranker.load(tmp_path)

    (tmp_path / "log/events/mine.csv").write_text("mine")
    with pytest.raises(din.InputError, match="mine.csv"):
        ranker.save(tmp_path)
    assert din.Recommender.load(tmp_path).get_params()["set"] == QUICK["set"]


@pytest.mark.parametrize("manifest", ['{"version": 2}', "{", '{"version": 1, "files": ["../x"]}'])
def test_a_manifest_that_is_newer_or_damaged_is_refused(tmp_path, manifest):
    (tmp_path / "estimator.json").write_text(manifest)
    with pytest.raises(din.InputError, match="estimator.json: (it has version 2|the file is damaged)"):
        din.Recommender.load(tmp_path)


def test_version_one_opens_as_a_folder_and_as_a_pickle():
    fixture = ROOT / "tests/fixtures/estimator-v1"
    expected = pd.read_csv(fixture / "top.csv", dtype={"score": "float32"})
    for model in (
        din.Recommender.load(fixture / "saved", device="cpu"),
        pickle.loads((fixture / "model.pickle").read_bytes()),
    ):
        pd.testing.assert_frame_equal(model.recommend([1, 2], 3), expected, atol=1e-5)
