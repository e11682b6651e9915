"""A model with several tasks, from Python."""

import numpy as np
import pandas as pd
import pytest
from conftest import TASKS, columns_of_command, make_config

import din


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("tasks") / "run"
    return din.train(make_config(folder), output, set=TASKS, device="cpu", threads=1)


def test_scores_are_those_of_the_command(run, folder, rows):
    model = run.load(device="cpu")
    expected = columns_of_command(run.folder, folder / "new.jsonl", "--blend", "buy=2")

    scores = model.score_tasks(pd.DataFrame(rows), blend={"buy": 2})

    assert model.tasks == [task["name"] for task in TASKS["tasks"]]
    assert list(scores) == list(expected)
    for name, wanted in expected.items():
        np.testing.assert_allclose(scores[name], wanted, rtol=1e-7, atol=1e-9)
    np.testing.assert_array_equal(model.score(pd.DataFrame(rows), blend={"buy": 2}), scores["score"])
    with pytest.raises(din.InputError, match='"buy"'):
        model.score(pd.DataFrame(rows), blend={"byu": 2})


def test_ranking_follows_the_blend_and_has_each_tasks_score(run, rows):
    frame = pd.DataFrame(rows)
    candidates = frame[["item", "genres"]].drop_duplicates("item")

    best = run.load(device="cpu").rank(frame[1:2], candidates, 9, blend={"click": 0, "like": -1, "watch": 0})

    np.testing.assert_array_equal(best["score"], -best["score_like"])
    assert len(best["score"]) == 9 and (np.diff(best["score_like"]) >= 0).all()


@pytest.mark.parametrize("kind", ["float64", "Int64", "boolean"])
def test_null_labels_in_a_frame_train_as_those_in_a_file(kind, run, folder, tmp_path):
    frame = pd.read_json(folder / "train.jsonl", lines=True, precise_float=True).astype({"like": kind})
    frame.to_parquet(tmp_path / "train.parquet")

    again = din.train(
        make_config(tmp_path), tmp_path / "run", set=TASKS | {"data.train": "train.parquet"}, device="cpu", threads=1
    )

    weights = [(one.folder / "model/weights.safetensors").read_bytes() for one in (run, again)]
    assert weights[0] == weights[1]
