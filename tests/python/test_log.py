"""From data frames of a log to scores."""

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import command, numbers

import din

pytestmark = pytest.mark.filterwarnings("ignore::din.DataWarning")
RANDOM = np.random.default_rng(1)
VECTORS = RANDOM.normal(size=(40, 3)).astype(np.float32)
ITEMS = pd.DataFrame({"item": range(40), "genres": [[f"g{item % 3}", "all"][: item % 3] for item in range(40)]})
EVENTS = pd.DataFrame(
    {
        "user": RANDOM.integers(20, size=800),
        "item": RANDOM.integers(40, size=800),
        "time": pd.date_range("2024-03-01", periods=800, freq="10min"),
        "seconds": RANDOM.exponential(20, size=800),
    }
).assign(click=lambda log: VECTORS[log.item, 0] > 0)


def train(folder, **files):
    config = din.init(EVENTS, folder / "log.json", label="click", value=["seconds"], test_from="2024-03-06", **files)
    return din.train(config, folder / "run", device="cpu", threads=1)


def test_frames_give_the_scores_of_the_commands_on_their_files(tmp_path):
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    ITEMS.to_json(tmp_path / "items.jsonl", orient="records", lines=True)
    model = train(tmp_path, items=ITEMS).load(device="cpu")

    scores = model.score_log(EVENTS, items=ITEMS, since="2024-03-06")

    files = "--events", tmp_path / "events.csv", "--items", tmp_path / "items.jsonl", "--since", "2024-03-06"
    header, *lines = command(
        "din_score", "--model", tmp_path / "run", *files, "--output", "-", "--device", "cpu"
    ).split()
    assert header.split(",") == list(scores)
    np.testing.assert_array_equal(np.stack(list(scores.values()), 1), numbers([line.split(",") for line in lines]))
    pairs = EVENTS[EVENTS.time >= "2024-03-06"][["user", "item", "time"]]
    np.testing.assert_array_equal(model.score_log(EVENTS, items=ITEMS, pairs=pairs)["score"], scores["score"])


def test_vectors_are_the_same_numbers_in_any_form(tmp_path):
    column = {"embedding": list(VECTORS)}
    forms = {
        "column": {"items": ITEMS.assign(**column)},
        "matrix": {"items": ITEMS, "item_vectors": np.asfortranarray(VECTORS)},
        "table": {"items": ITEMS, "item_vectors": ITEMS[["item"]].assign(**column)[::-1]},
    }

    scores = [
        train(tmp_path / form, **files).load(device="cpu").score_log(EVENTS, since="2024-03-06", **files)["score"]
        for form, files in forms.items()
    ]

    np.testing.assert_array_equal(scores[0], scores[1])
    np.testing.assert_array_equal(scores[0], scores[2])
    with pytest.raises(din.InputError, match="39 rows of 3 numbers, but .* has 40 items"):
        train(tmp_path / "short", items=ITEMS, item_vectors=VECTORS[1:])
    assert not list((tmp_path / "short").iterdir())


def test_rows_written_as_parquet_have_real_lists_and_feed_the_exported_graph(tmp_path):
    model = train(tmp_path, items=ITEMS).load(device="cpu")
    command(
        "din_prepare", "--config", tmp_path / "log.json", "--output", tmp_path / "rows", "--output-format", "parquet"
    )
    command("din_export", "--model", tmp_path / "run", "--output", tmp_path / "model.onnx")
    rows = pq.read_table(tmp_path / "rows/test.parquet")

    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["score"], model.onnx_inputs(rows))

    assert isinstance(rows["events.genres"][0].as_py()[0], list)
    expected = model.score_log(EVENTS, items=ITEMS, since="2024-03-06")["score"]
    np.testing.assert_array_equal(model.score(rows), expected)
    np.testing.assert_allclose(exported, expected, atol=1e-5, rtol=0)


def test_an_unknown_flag_is_named(tmp_path):
    with pytest.raises(din.InputError, match='--lable.*"--label"'):
        din.init(EVENTS, tmp_path / "log.json", lable="click")


@pytest.mark.parametrize("encoder", ["pooling", "sequence"])
def test_a_log_in_memory_gives_the_top_items_of_the_command_and_onnx_their_scores(tmp_path, encoder):
    clicks = EVENTS[["user", "item", "time"]][:300]
    clicks.to_csv(tmp_path / "events.csv", index=False)
    ITEMS.to_json(tmp_path / "items.jsonl", orient="records", lines=True)
    config = din.init(clicks, tmp_path / "log.json", items=ITEMS, encoder=encoder)
    model = din.train(config, tmp_path / "run", device="cpu", threads=1).load(device="cpu")
    log = model.open_log(clicks, items=ITEMS, block=[7])

    top = pd.DataFrame(log.top(5, exclude_seen=True))

    (tmp_path / "block.csv").write_text("item\n7\n")
    files = [
        f"--{flag}={tmp_path / name}"
        for flag, name in [("events", "events.csv"), ("items", "items.jsonl"), ("block", "block.csv")]
    ]
    command(
        "din_score",
        "--model",
        tmp_path / "run",
        *files,
        "--top=5",
        "--exclude-seen",
        "--output",
        tmp_path / "top.csv",
        "--device=cpu",
    )
    pd.testing.assert_frame_equal(top, pd.read_csv(tmp_path / "top.csv", dtype=top.dtypes.to_dict()))
    own = top[top.user == "3"]
    assert list(log.top(5, [3], exclude_seen=True)["item"]) == list(own.item)
    # Without a ranker, the search's product gives the scores, and it adds in another order than a pair's.
    scores = pytest.approx(list(own.score), rel=0 if encoder == "pooling" else 1e-5, abs=0)
    assert list(log.top(9, candidates=own[::-1])["score"]) == scores
    assert list(log.rank(3, [7, *own.item[::-1]], 9)["score"]) == scores
    items, vectors = log.item_vectors()
    assert len(items) == 39
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, 1e-5)

    command("din_prepare", "--config", config, "--output", tmp_path / "rows", "--output-format=parquet")
    command("din_export", "--model", tmp_path / "run", "--output", tmp_path / "model.onnx")
    rows = pq.read_table(tmp_path / "rows/test.parquet")
    (scores,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["score"], model.onnx_inputs(rows))
    np.testing.assert_allclose(scores, model.score(rows), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("encoder", ["pooling", "sequence"])
def test_a_model_of_tasks_with_a_shortlist_recommends_and_exports_its_towers(tmp_path, encoder):
    roles = {"label": "click", "value": "seconds", "shortlist": True, "encoder": encoder}
    config = din.init(EVENTS, tmp_path / "log.json", items=ITEMS, **roles)
    model = din.train(config, tmp_path / "run", device="cpu", threads=1).load(device="cpu")
    log = model.open_log(EVENTS, items=ITEMS)
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    ITEMS.to_json(tmp_path / "items.jsonl", orient="records", lines=True)
    command("din_prepare", "--config", config, "--output", tmp_path / "rows", "--output-format=parquet")
    rows = pq.read_table(tmp_path / "rows/test.parquet")
    rows.select(["user", "time"]).to_pandas().to_csv(tmp_path / "for.csv", index=False)
    files = "--events", tmp_path / "events.csv", "--items", tmp_path / "items.jsonl", "--for", tmp_path / "for.csv"
    command("din_score", "--model", tmp_path / "run", *files, "--vectors=users", "--output", tmp_path / "users.jsonl")
    users = np.stack(pd.read_json(tmp_path / "users.jsonl", lines=True).vector)
    ids, vectors = log.item_vectors()

    assert list(log.top(3, [1])) == ["user", "rank", "item", "score", "score_click", "score_seconds"]
    for flags, some in ([], rows), (["--one-history"], rows[:1]):
        command("din_export", "--model", tmp_path / "run", "--output", tmp_path / "model.onnx", *flags)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        user, item = session.run(["user_vector", "item_vector"], model.onnx_inputs(some, one_history=bool(flags)))
        np.testing.assert_allclose(user, users[: len(some)], atol=1e-5)
        np.testing.assert_allclose(item, vectors[[ids.index(own) for own in some["item"].to_pylist()]], atol=1e-5)


@pytest.mark.parametrize("form", ["frame", "parquet", "inputs"])
def test_structs_lists_and_maps_give_the_scores_of_their_flat_twin(tmp_path, form):
    flat = EVENTS.assign(time=EVENTS.time.dt.floor("30min"), user=np.repeat(RANDOM.integers(20, size=267), 3)[:800])
    flat = flat.assign(os=[f"o{user % 3}" for user in flat.user], page=[f"p{user % 2}" for user in flat.user])
    lines = [
        {
            "user": user,
            "time": time,
            "device": {"os": {"name": shown.os.iloc[0]}, "age": None},
            "params": [("page", shown.page.iloc[0]), ("other", "x")],
            "items": shown[["item", "click"]].to_dict("records"),
        }
        for (time, user), shown in flat.groupby(["time", "user"])
    ]
    lines.insert(5, lines[0] | {"items": [], "device": None})
    nested = pa.Table.from_pylist([line | {"params": None} for line in lines]).drop_columns("params")
    nested = nested.append_column(
        "params", pa.array([line["params"] for line in lines], pa.map_(pa.string(), pa.string()))
    )
    pq.write_table(nested, tmp_path / "nested.parquet", row_group_size=100)
    given = {
        "frame": nested,
        "parquet": tmp_path / "nested.parquet",
        "inputs": [nested.slice(0, 70), nested.slice(70)],
    }[form]
    names = {"item": "items.item", "click": "items.click", "os": "device.os.name", "page": "params.page"}
    flags = {"item": "items.item", "label": "items.click", "keep": ["device.os.name", "params.page"]}

    scores = []
    for name, log in ("flat", flat.rename(columns=names)), ("nested", given):
        config = din.init(log, tmp_path / f"{name}.json", **flags)
        model = din.train(config, tmp_path / name, device="cpu", threads=1).load(device="cpu")
        scores.append(model.score_log(log, since="2024-03-01")["score"])

    np.testing.assert_array_equal(*scores)
    rows = [f"--model={tmp_path / 'nested'}", f"--events={tmp_path / 'nested.parquet'}", "--since=2024-03-01"]
    command("din_score", *rows, "--device=cpu", "--output", tmp_path / "scores.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv").score, scores[0], rtol=1e-6)
    with pytest.raises(din.InputError, match=r"nested columns are: .*device\.os\.name"):
        din.init(given, tmp_path / "wrong.json", **flags | {"item": "items.id"})


def test_rules_visitors_similar_items_and_posts_are_those_of_the_commands(tmp_path):
    clicks, items = EVENTS[["user", "item", "time"]], ITEMS.assign(price=ITEMS.item * 1.5, brand=ITEMS.item % 4)
    config = din.init(clicks, tmp_path / "log.json", items=items, drop=["price", "brand"], no_ranker=True)
    model = din.train(config, tmp_path / "run", device="cpu", set={"train.epochs": 1}).load(device="cpu")
    log = model.open_log(clicks, items=items)
    history, exclude = pd.DataFrame({"user": "guest", "item": [3, 9]}), pd.DataFrame({"user": ["guest"], "item": [4]})
    for name, table in ("clicks", clicks), ("items", items), ("history", history), ("exclude", exclude):
        table.to_parquet(tmp_path / f"{name}.parquet")
    files = [f"--{flag}={tmp_path / name}.parquet" for flag, name in (("events", "clicks"), ("items", "items"))]
    files += [f"--model={tmp_path / 'run'}", "--device=cpu", "--top=5", f"--output={tmp_path / 'top.parquet'}"]
    rules = {"where": {"price": {"lt": 40}}, "cap": {"brand": 2}, "offset": 1}
    flags = "--catalogue-where=price < 40", "--cap=brand=2", "--offset=1"

    lists = log.top(5, history=history, exclude=exclude, explain=True, **rules)
    nearest = log.similar([3, 9], 5, **rules)

    own = [f"--{name}={tmp_path / name}.parquet" for name in ("history", "exclude")]
    for got, more in (lists, [*own, "--explain"]), (nearest, [f"--similar={tmp_path / 'history.parquet'}"]):
        command("din_score", *files, *flags, *more)
        assert {name: list(column) for name, column in got.items()} == pq.read_table(
            tmp_path / "top.parquet"
        ).to_pydict()
    best = log.top(1, [1])["item"][0]
    log.delete_item(best)
    assert best not in log.top(40, [1])["item"]
    assert log.put_items({"item": [best], "price": [999]})["added"] == 1
    assert list(log.top(3, [1], where={"price": 999})["item"]) == [best]
    log.forget_user(1)
    assert list(log.top(5, [1])["item"]) == list(log.top(5, ["nobody"])["item"])
    assert log.add_events({"user": [1], "item": [7], "time": pd.to_datetime(["2024-03-08"])})["added"] == 1
    assert "7" not in log.top(40, [1], exclude_seen=True)["item"]
    with pytest.raises(din.InputError, match="brand"):
        log.top(5, [1], cap={"brnd": 1})
