"""din.load(): every form of data gives the command's scores."""

import os
import signal
import threading
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import ITEM, ROOT, command, make_config, numbers, scores_of_command, write_rows

import din


@pytest.fixture(scope="module")
def run(folder):
    return din.train(make_config(folder), folder / "run", device="cpu")


@pytest.fixture(scope="module")
def model(run):
    return run.load(device="cpu")


@pytest.fixture(scope="module")
def plain_model(folder):
    config = make_config(
        folder, features=[], histories=[{"name": "clicks", "fields": [ITEM]}], tables={"item": {"init_std": 0.5}}
    )
    return din.train(config, folder / "plain", device="cpu").load(device="cpu")


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_tables_and_dicts_give_the_commands_scores(run, model, folder, rows):
    frame, table, columns = pd.DataFrame(rows), pa.Table.from_pylist(rows), columns_of(rows)
    arrays = columns | {
        "item": np.array(columns["item"], np.int16)[:, None],
        "user": np.array(columns["user"]),
        "price": np.array(columns["price"], float),
    }
    forms = [
        frame,
        table,
        columns,
        arrays,
        table.to_pandas(),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        table.to_batches()[0],
        frame.astype({"user": "category", "item": float}).assign(unread=[{1}] * len(rows)).set_axis(range(50, 0, -1)),
        pa.concat_tables([table[:7], table[7:8], table[8:]]),
    ]

    for form in forms:
        np.testing.assert_array_equal(model.score(form), scores_of_command(run.folder, folder / "new.jsonl"))
    assert model.score(table[:0]).shape == (0,)


def test_the_command_c_cpp_and_python_agree_to_the_bit():
    fixture = ROOT / "tests/fixtures/model-v1-dien"
    model = din.load(fixture)
    rows = {
        "user": ["u0", "u1"],
        "item": ["i4", "i2"],
        "category": ["c1", "c2"],
        "item_history": [["i3", "i0", "i1"], ["i5", "i5"]],
        "category_history": [["c0", "c0", "c1"], ["c2", "c2"]],
    }
    candidates = {"item": ["i1", "i2", "i4", "i5", "i6"], "category": ["c1", "c2", "c1", "c2", "c0"]}
    by_command = command("din_score", "--model", fixture, "--input", fixture / "rows.tsv", "--output", "-").split()[1:3]

    best = model.rank({name: column[:1] for name, column in rows.items()}, candidates, 3, exclude_seen=True)

    np.testing.assert_array_equal(model.score(rows), numbers(by_command))
    np.testing.assert_array_equal(model.score(rows), numbers(command("score_in_c", fixture).split()))
    in_cpp = command("rank_in_cpp", fixture).split()
    assert list(best["item"]) == in_cpp[::2]
    np.testing.assert_array_equal(best["score"], numbers(in_cpp[1::2]))


def test_ranking_is_the_commands(run, model, folder, rows, tmp_path):
    candidates = list({row["item"]: {"item": row["item"], "genres": row["genres"]} for row in rows}.values())
    flags = [
        "--candidates",
        write_rows(tmp_path / "items.jsonl", candidates),
        "--top",
        25,
        "--exclude-seen",
        "--device",
        "cpu",
    ]
    command(
        "din_score",
        "--model",
        run.folder,
        "--input",
        folder / "new.jsonl",
        "--output",
        tmp_path / "best.parquet",
        *flags,
    )

    best = model.rank(pd.DataFrame(rows), pd.DataFrame(candidates), 25, exclude_seen=True)

    pd.testing.assert_frame_equal(pd.DataFrame(best), pd.read_parquet(tmp_path / "best.parquet"))


VALUES = np.array([4, 5, 6, 7, 8])


@pytest.mark.parametrize(
    "layout",
    [
        {"items__values": VALUES, "items__offsets": np.array([0, 2, 2, 5], np.int32)},
        {"items": (VALUES[:, None], np.array([[0], [2], [2]]))},
        {"items": (VALUES[:, None], np.array([[2], [0], [3]]))},
        {"items": [VALUES[:2], VALUES[:0], VALUES[2:]]},
        {"items": [["4", 5], None, (6, 7, "8")]},
    ],
)
def test_list_layouts_are_the_list_of_lists(plain_model, layout):
    expected = plain_model.score({"item": [1, 2, 3], "items": [[4, 5], [], [6, 7, 8]]})

    np.testing.assert_array_equal(plain_model.score({"item": np.array([[1], [2], [3]])} | layout), expected)


def test_a_pair_with_two_readings_needs_the_callers_word(plain_model):
    data = {"item": [1, 2, 3], "items": (VALUES, np.array([[0], [2], [3]]))}

    with pytest.raises(din.InputError, match='could be offsets or lengths(?s:.*)pairs="offsets"'):
        plain_model.score(data)
    for pairs, lists in {"offsets": [[4, 5], [6], [7, 8]], "lengths": [[], [4, 5], [6, 7, 8]]}.items():
        np.testing.assert_array_equal(plain_model.score(data, pairs=pairs), plain_model.score(data | {"items": lists}))


@pytest.mark.parametrize(
    "layout, message",
    [
        ({"items__values": VALUES, "items__offsets": [0, 2, 2]}, "expected 4 offsets for 3 rows.* end at 5"),
        ({"items__values": VALUES, "items__offsets": [0, 3, 2, 5]}, "never fall"),
        ({"items__values": VALUES, "items__offsets": [0.0, 2.5, 3, 5]}, "expected integers"),
        ({"items__values": VALUES}, "both items__values and items__offsets"),
        ({"items": (VALUES, np.array([1, 1, 1]))}, "offsets that start at 0.*or lengths .* add up to 5"),
        ({"items": (VALUES, np.array([0, 2, 2, 5]))}, "expected 3 offsets or lengths"),
        ({"items": [[1], [2]]}, "columns of one length"),
        ({"items": 3}, "Put it in a list"),
        ({"itms": [[1], [2], [3]]}, '"items"(?s:.*)itms'),
    ],
)
def test_bad_lists_say_what_was_expected(plain_model, layout, message):
    with pytest.raises(din.InputError, match=message):
        plain_model.score({"item": [1, 2, 3]} | layout)


def test_other_threads_run_during_a_call_and_ctrl_c_ends_it(plain_model):
    users = {"items": np.arange(100_000 * 50).reshape(-1, 50) % 40}  # hours of work
    engine_is_next = threading.Event()

    class Candidates:
        def __arrow_c_stream__(self, requested_schema=None):
            engine_is_next.set()
            return pa.table({"item": np.arange(20_000)}).__arrow_c_stream__()

    def interrupt():
        engine_is_next.wait()
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        plain_model.rank(users, Candidates(), 1)
    assert len(plain_model.score({"item": [1], "items": [[2]]})) == 1


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.int32(), pa.int64()], ids=str)
def test_a_list_counts_as_repeated_only_if_it_equals_the_one_before(kind, folder, tmp_path):
    changes = {"histories.0.fields": [ITEM], "features": [], "tables": {"item": {"init_std": 0.5}}}
    model = din.train(make_config(folder), tmp_path / "run", set=changes, device="cpu", threads=1).load(device="cpu")
    # The fourth and the fifth have the same letters. The null list hides the same values as its neighbours.
    lists = [[1, 2], [1, 2], [2, 1], [1, 23], [12, 3], [12, 3], [12, 3], [], [], [5], [5]]
    whole = pa.array(lists).cast(pa.list_(kind))
    histories = pa.ListArray.from_arrays(whole.offsets, whole.values, mask=pa.array([at == 5 for at in range(11)]))
    table = pa.table({"item": [7] * 11, "items": histories})

    apart = np.concatenate([model.score(table.slice(at, 1)) for at in range(11)])

    np.testing.assert_array_equal(model.score(table), apart)
    assert len(set(apart)) == 6
