"""The server's scores are those of din_score."""

import asyncio
import csv
import gzip
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import EVENTS, FULL, ITEMS, LATER, PAST, ROOT, SPLIT, Client, command, scored, write_csv


def rank_event(server, event):
    body = {"user": event["user"], "items": [event["item"]], "time": event["time"], "context": {"tab": event["tab"]}}
    answer = server.ok("/rank", body)
    return [*answer["scores"], *(scores[0] for scores in answer["tasks"].values())]


def numbers(rows):
    return np.array([[float(cell) for cell in row.values()] for row in rows])


def test_replaying_a_log_gives_the_scores_of_din_score(folder, serve, tmp_path):
    server = serve("--model=run", *PAST, "--journal", tmp_path / "journal")
    got = []

    for event in LATER:
        got.append(rank_event(server, event))
        server.ok("/events", {"events": [event]})

    wanted = scored(folder, "--model=run", "--events=events.csv", "--items=items.csv", f"--since={SPLIT}")
    np.testing.assert_allclose(got, numbers(wanted), rtol=0, atol=1e-6)
    assert np.std(got) > 0.01


def test_late_events_and_changed_items_count_as_they_do_for_the_other_commands(folder, serve, tmp_path):
    (tmp_path / "log").mkdir()
    shutil.copy(folder / "past.csv", tmp_path / "log")
    flags = "--model=run", "--events", tmp_path / "log", "--items=items.csv", "--journal", tmp_path / "log/journal"
    server = serve(*flags)
    changed = [{"item": 3, "author": "a1", "genres": "g9|g0"}, {"item": 32, "author": "new", "genres": "g1"}]

    server.ok("/items", {"items": changed})
    for event in random.Random(2).sample(LATER, len(LATER)):
        server.ok("/events", {"events": [event]})

    # The journal is a part of that log as it is, for the other commands and for a second start.
    wanted = numbers(scored(folder, *flags[:4], f"--since={SPLIT}"))
    unchanged = numbers(scored(folder, "--model=run", "--events=events.csv", "--items=items.csv", f"--since={SPLIT}"))
    assert np.abs(np.sort(wanted, axis=0) - np.sort(unchanged, axis=0)).max() > 1e-3
    for _ in range(2):
        got = [rank_event(server, event) for event in random.Random(2).sample(LATER, len(LATER))]
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-6)
        server.stop()
        server = serve(*flags)
    settings = f"--set=data.events={tmp_path / 'log'}", "--dry-run", "--device=cpu"
    rows = command(folder, "din_train", "--config=log.json", *settings).splitlines()[1:4]
    assert sum(int(line.split()[1]) for line in rows) == len(EVENTS)


def test_the_catalogue_is_ranked_as_by_top_also_side_by_side_and_with_new_items(folder, serve, tmp_path):
    server = serve("--model=shortlist", *PAST, "--journal", tmp_path / "journal", "--threads=1")
    new = {"item": "twin", "author": "a0", "genres": "g0|g3"}
    write_csv(tmp_path / "items.csv", [*ITEMS, new])
    server.ok("/items", {"items": [new]})
    server.ok("/events", {"events": LATER})
    users = [f"u{user}" for user in range(15)]
    write_csv(tmp_path / "for.csv", [{"user": user, "time": LATER[-1]["time"] + 600} for user in users])

    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(
                lambda user: Client(server.port).ok(
                    "/rank", {"user": user, "time": LATER[-1]["time"] + 600, "top": 32, "exclude_seen": True}
                ),
                users,
            )
        )

    files = "--events=events.csv", "--items", tmp_path / "items.csv", "--for", tmp_path / "for.csv"
    wanted = scored(folder, "--model=shortlist", *files, "--top=32", "--exclude-seen")
    assert [item for answer in answers for item in answer["items"]] == [row["item"] for row in wanted]
    assert [score for answer in answers for score in answer["scores"]] == [float(row["score"]) for row in wanted]


def test_one_model_finds_candidates_and_gives_each_tasks_scores(folder, serve, tmp_path):
    config, run = tmp_path / "both.json", tmp_path / "both"
    command(folder, "din_init", *PAST, "--label=click", "--label=like", "--keep=tab", "--shortlist", "--output", config)
    settings = "--set=train.epochs=1", "--set=model.shortlist.candidates=8", "--set=report.importance_rows=0"
    command(folder, "din_train", "--config", config, "--output", run, "--device=cpu", *settings)
    server = serve("--model", run, *PAST, "--journal", tmp_path / "journal")
    server.ok("/events", {"events": LATER})
    asked = [{"user": f"u{user}", "time": LATER[-1]["time"] + 600} for user in range(15)]
    write_csv(tmp_path / "for.csv", asked)

    answers = [server.ok("/rank", {**one, "top": 5}) for one in asked]

    files = "--events=events.csv", "--items=items.csv", "--for", tmp_path / "for.csv"
    wanted = [list(row.values())[2:] for row in scored(folder, "--model", run, *files, "--top=5")]
    got = [row for one in answers for row in zip(one["items"], one["scores"], *one["tasks"].values(), strict=True)]
    assert got == [(item, *map(float, scores)) for item, *scores in wanted]
    assert len(got) == 75 and list(answers[0]["tasks"]) == ["click", "like"]


def test_items_that_change_again_and_again_leave_the_counters_of_a_fresh_start(serve, tmp_path):
    server, draw = serve("--model=run", *PAST, "--journal", tmp_path / "journal"), random.Random(3)
    before = [rank_event(server, event) for event in EVENTS[:500:5]]

    for first in range(0, len(LATER), 5):
        server.ok("/events", {"events": LATER[first : first + 5]})
        items = [
            {"item": draw.randrange(33), "author": draw.choice(["a0", "a1", "new", None]), "genres": f"g{first % 7}|g1"}
            for _ in range(draw.randint(1, 4))
        ]
        server.ok("/items", {"items": items})

    assert [rank_event(server, event) for event in EVENTS[:500:5]] == before
    fresh = serve("--model=run", *PAST, "--events", tmp_path / "journal")
    got, wanted = ([rank_event(one, event) for event in EVENTS[::5]] for one in (server, fresh))
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-6)


def test_an_item_field_comes_from_the_last_known_event_whatever_the_order_of_posts(folder, serve, tmp_path):
    config, run = tmp_path / "field.json", tmp_path / "run"
    command(folder, "din_init", *PAST, "--label=click", "--item-field=tab", "--output", config)
    command(folder, "din_train", "--config", config, "--output", run, "--device=cpu", "--set=train.epochs=1")
    when = LATER[0]["time"]
    tied = [LATER[0] | {"user": f"u{at}", "item": 2, "tab": f"t{at}"} for at in range(3)]
    write_csv(tmp_path / "events.csv", EVENTS[: -len(LATER)] + tied)
    write_csv(tmp_path / "for.csv", [{"user": "u7", "time": when + 1}])
    files = "--events", tmp_path / "events.csv", "--items=items.csv", "--for", tmp_path / "for.csv"
    wanted = {row["item"]: float(row["score"]) for row in scored(folder, "--model", run, *files, "--top=31")}["2"]

    for last in range(3):
        server = serve("--model", run, *PAST, "--journal", tmp_path / f"journal{last}")
        server.ok("/events", {"events": tied[last + 1 :] + tied[: last + 1]})
        server.ok("/events", {"events": [tied[last] | {"time": when + 600}]})
        answer = server.ok("/rank", {"user": "u7", "items": [2], "time": when + 1})
        assert answer["scores"] == pytest.approx([wanted], abs=1e-6)


@pytest.fixture(scope="module")
def tensors(folder):
    """Returns some rows as the protocol's inputs, and their scores."""
    command(folder, "din_prepare", "--config=log.json", "--output=rows")
    rows = [json.loads(line) for line in (folder / "rows/test.jsonl").read_text().splitlines()]
    inputs = {}
    for name in rows[0]:
        values = [row[name] for row in rows]
        for suffix in "__offsets", "__inner_offsets":
            if any(isinstance(value, list) for value in values):
                inputs[name + suffix] = np.cumsum([0, *(len(value or []) for value in values)])
                values = [item for value in values for item in value or []]
        is_text = any(isinstance(value, str) for value in values)
        inputs[name] = np.array([value or "" for value in values], object) if is_text else np.array(values, np.float64)
    return inputs, numbers(scored(folder, "--model=run", "--input=rows/test.jsonl")).astype(np.float32)


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient(serve, tensors, binary):
    import tritonclient.http as triton
    from tritonclient.utils import InferenceServerException, np_to_triton_dtype

    client = triton.InferenceServerClient(f"127.0.0.1:{serve('--model=run', '--name=shop').port}")
    names = [one["name"] for one in client.get_model_metadata("shop")["inputs"]]
    inputs = []
    for name in names:
        values = tensors[0][name]
        inputs.append(triton.InferInput(name, values.shape, np_to_triton_dtype(values.dtype)))
        inputs[-1].set_data_from_numpy(values, binary_data=binary)

    outputs = None if binary else [triton.InferRequestedOutput("score_like", binary_data=False)]
    result = client.infer("shop", inputs, outputs=outputs, request_id="mine")

    np.testing.assert_array_equal(result.as_numpy("score_like"), tensors[1][:, 2])
    assert result.get_response()["id"] == "mine" and len(result.get_response()["outputs"]) == (3 if binary else 1)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("shop", "1")
    assert not client.is_model_ready("other") and client.get_server_metadata()["name"] == "din"
    with pytest.raises(InferenceServerException, match=names[0]):
        client.infer("shop", inputs[1:])


def test_kserve(serve, tensors):
    import kserve
    from kserve.utils.numpy_codec import from_np_dtype

    url = f"http://127.0.0.1:{serve('--model=run').port}"
    inputs = []
    for name, values in tensors[0].items():
        inputs.append(kserve.InferInput(name, list(values.shape), from_np_dtype(values.dtype)))
        inputs[-1].set_data_from_numpy(values)

    async def call():
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        assert await client.is_server_live(url) and await client.is_server_ready(url)
        assert await client.is_model_ready(url, "din")
        return await client.infer(url, kserve.InferRequest("din", inputs), "din")

    np.testing.assert_array_equal(asyncio.run(call()).outputs[0].as_numpy(), tensors[1][:, 0])


@pytest.mark.skipif(not FULL, reason="it runs at full size")
def test_kuairands_last_day(serve, tmp_path):
    data = Path(os.environ.get("DIN_KUAIRAND", ROOT.parent / "shared/data/kuairand"))
    if not data.exists():
        pytest.skip("there is no KuaiRand log")
    whole, day = f"--events={data}/events.csv.gz", 1_651_968_000_000  # 2022-05-08
    files = f"--items={data}/items.csv", f"--users={data}/users.csv", f"--earlier={data}/earlier.csv.gz"
    command(tmp_path, "din_init", whole, *files, "--label=click", "--label=like", "--keep=tab", "--output=log.json")
    command(tmp_path, "din_train", "--config=log.json", "--output=run", "--set=train.epochs=1", "--device=cpu")
    with gzip.open(data / "events.csv.gz", "rt") as file:
        events = [event for event in csv.DictReader(file) if int(event["time"]) >= day]
    server = serve("--model", tmp_path / "run", whole, *files, "--as-of=2022-05-08", "--journal", tmp_path / "journal")
    got = {}

    for at, event in sorted(enumerate(events), key=lambda pair: int(pair[1]["time"])):
        got[at] = rank_event(server, event)
        server.ok("/events", {"events": [event]})

    wanted = numbers(scored(tmp_path, "--model=run", whole, *files, "--since=2022-05-08"))
    print(f"{len(got)} events, largest difference {abs([got[at] for at in sorted(got)] - wanted).max()}")
    np.testing.assert_allclose([got[at] for at in sorted(got)], wanted, rtol=0, atol=1e-6)
