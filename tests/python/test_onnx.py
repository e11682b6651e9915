"""Exported graphs in stock ONNX Runtime, against din_score."""

import re

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from conftest import GENRES, ITEM, TASKS, columns_of_command, command, make_config, scores_of_command

import din

DIN = {"type": "din", "attention": [7, 4], "head": [9, 5]}
TABLES = {
    "vocab": {"min_count": 3},
    "hash": {"type": "hash", "rows": 13},
    "multihash_of_hashes": {"type": "multihash", "rows": 40},
    **{f"multihash_{how}": {"type": "multihash", "combine": how, "compression": 2} for how in ("add", "mul", "concat")},
    "multihash_three_parts": {"type": "multihash", "parts": 3, "compression": 2},
}
EVERY_INPUT = {
    "features": [
        {"column": "price"},
        {"column": "user", "table": "user"},
        {"column": "price", "transform": "log"},
        {"column": "genres", "table": "genre", "pool": "sum"},
        {"column": "price", "transform": "bucket", "buckets": 4},
    ],
    "histories": [
        {
            "name": "clicks",
            "max_length": 12,
            "fields": [ITEM, {"history": "ages", "transform": "log"}, GENRES, {"history": "actions", "table": "user"}],
        },
        {"name": "recent", "max_length": 2, "fields": [ITEM]},
    ],
}
CASES = {
    **{cell: {"model.cell": cell} for cell in ("augru", "agru", "aigru", "gru", "alibaba")},
    **{f"din_{name}": {"model": DIN | {"activation": name}} for name in ("dice", "prelu", "relu", "sigmoid")},
    "din_raw_weights": {"model": DIN | {"softmax": False}},
    "dnn": {"model": {"type": "dnn", "head": [9]}},
    **{
        name: {f"tables.{table}": spec | {"dim": 6, "init_std": 0.5} for table in ("user", "item", "genre")}
        for name, spec in TABLES.items()
    },
    "din_every_input": EVERY_INPUT | {"model": DIN},
    "dien_every_input": EVERY_INPUT,
    **{
        f"{model}_{kind}": {"histories.0.retrieve": {"type": kind, "top": 3} | more}
        | ({"model": DIN} if model == "din" else {})
        for kind, more in {"lsh": {"bits": 9}, "exact": {}, "category": {"field": "item"}}.items()
        for model in ("din", "dien")
    },
    **{
        f"forest_{use}": {"features.2": {"forest": "forest.json"} | keys}
        for use, keys in {"score": {}, "residual": {"residual": True}, "leaves": {"output": "leaves"}}.items()
    },
    "fewer_negatives": {"data.negative_rate": 0.5},
    "dien_positions": {"histories.0.positions": True},
    "din_positions_of_retrieved": {
        "model": DIN,
        "histories.0.positions": True,
        "histories.0.retrieve": {"bits": 9, "top": 3},
    },
    "din_cross": {"model": DIN | {"cross": {"layers": 2}}},
}
TASK_CASES = {
    "dien_heads": {},
    "din_ple_cross": {"model": DIN | {"experts": {"own": 1, "widths": [6]}, "cross": {"rank": 3}}},
    "dnn_mmoe_sampled": {"model": {"type": "dnn", "head": [4], "experts": {"shared": 3}}, "data.negative_rate": 0.5},
    "residual_forest": {"features.2": {"forest": "forest.json", "residual": True, "task": "like"}},
}


def export(folder, output, changes, *flags):
    run = din.train(make_config(folder), output / "run", set=changes, device="cpu", threads=1)
    command("din_export", "--model", run.folder, "--output", output / "model.onnx", *flags)
    return run, onnxruntime.InferenceSession(output / "model.onnx", providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("case", CASES)
def test_runtime_agrees_for_any_batch(case, folder, rows, tmp_path):
    run, session = export(folder, tmp_path, CASES[case])
    model = run.load(device="cpu")
    expected = scores_of_command(run.folder, folder / "new.jsonl")
    table = pa.Table.from_pylist(rows)
    empty = [at for at, row in enumerate(rows) if not row["items"]]
    assert len(empty) > 1 and expected.std() > 0.003

    for chosen in list(range(len(rows))), empty, [0], [1], [3, 0]:
        (scores,) = session.run(["score"], model.onnx_inputs(table.take(chosen)))
        np.testing.assert_allclose(scores, expected[chosen], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "case", ["augru", "aigru", "gru", "dnn", "din_raw_weights", "din_every_input", "dien_every_input", "dien_positions"]
)
def test_one_history_serves_all_candidates(case, folder, rows, tmp_path):
    run, session = export(folder, tmp_path, CASES[case], "--one-history")
    model = run.load(device="cpu")
    by_length = sorted(rows, key=lambda row: len(row["items"]))

    for user, count in (by_length[-1], 7), (by_length[0], 3), (by_length[-1], 1):
        past = {name: user[name] for name in ("items", "all_genres", "ages", "actions")}
        table = pa.Table.from_pylist([row | past for row in rows[:count]])
        (scores,) = session.run(["score"], model.onnx_inputs(table, one_history=True))
        np.testing.assert_allclose(scores, model.score(table), rtol=0, atol=1e-5)

    # The history is that of one user, so only the inputs of the candidates grow with the table.
    one, two = (model.onnx_inputs(pa.concat_tables([table] * count), one_history=True) for count in (1, 2))
    feed = {name: value if len(value) == len(two[name]) else value[:0] for name, value in one.items()}
    assert session.run(["score"], feed)[0].shape == (0,)


@pytest.mark.parametrize("case", TASK_CASES)
def test_runtime_agrees_for_every_task(case, folder, rows, tmp_path):
    blend = ("--blend", "buy=3") if case == "dien_heads" else ()
    run, session = export(folder, tmp_path, TASKS | TASK_CASES[case], *blend)
    expected = columns_of_command(run.folder, folder / "new.jsonl", *blend)

    scores = session.run(None, run.load(device="cpu").onnx_inputs(pa.Table.from_pylist(rows)))

    assert [output.name for output in session.get_outputs()] == list(expected)
    for got, (name, wanted) in zip(scores, expected.items(), strict=True):
        # A number is in its label's unit, so above 1 the bound is relative.
        assert (abs(got - wanted) <= 1e-5 * np.maximum(1, abs(wanted))).all() and wanted.std() > 0.003, name


def protobuf_field(number, content):
    size, head = len(content), [number << 3 | 2]
    while size >= 128:
        head.append(size % 128 + 128)
        size //= 128
    return bytes([*head, size]) + content


@pytest.mark.parametrize("case", ["din_lsh", "din_exact", "din_category"])
def test_no_integer_needs_more_than_32_bits(case, folder, rows, tmp_path):
    run, _ = export(folder, tmp_path, CASES[case])
    graph = (tmp_path / "model.onnx").read_bytes()
    # Protobuf merges joined messages, so this makes an output of every constant and intermediate value.
    names = {name for size, name in re.findall(rb"([\x05-\x09])(din/\d+)", graph) if size[0] == len(name)}
    outputs = protobuf_field(7, b"".join(protobuf_field(12, protobuf_field(1, name)) for name in sorted(names)))
    session = onnxruntime.InferenceSession(graph + outputs, providers=["CPUExecutionProvider"])

    values = session.run(None, run.load(device="cpu").onnx_inputs(pa.Table.from_pylist(rows)))

    integers = [value for value in values if value.dtype == np.int64]
    assert len(integers) > 50 and max(abs(value).max(initial=0) for value in integers) < 2**31


@pytest.mark.parametrize("outliers", ["compress", "clip"])
def test_runtime_agrees_on_outliers(outliers, folder, rows, tmp_path):
    run, session = export(folder, tmp_path, {"features": [{"column": "price"}], "data.outliers": outliers})
    model = run.load(device="cpu")
    table = pa.Table.from_pylist([rows[0] | {"price": price} for price in (-1e7, -1e6, 1e6, 1e7)])

    (scores,) = session.run(["score"], model.onnx_inputs(table))

    np.testing.assert_allclose(scores, model.score(table), rtol=0, atol=1e-5)
    assert len(set(scores)) == (4 if outliers == "compress" else 2)


def test_feed_by_hand_with_raw_ids_and_hashed_rows_and_external_weights(folder, tmp_path):
    changes = {
        "tables": {"user": {}, "item": {"type": "hash", "rows": 500, "dim": 4}},
        "histories.0.fields": [ITEM],
    }
    run, session = export(folder, tmp_path, changes, "--external-data")
    feed = {
        "user": np.array(["u1", "new"], object),
        "price": np.array([3.5, np.nan], np.float32),
        "item": din.hash_rows([7, 8], 500),
        "items": din.hash_rows([1, 2, 3], 500),
        "clicks__offsets": np.array([0, 3, 3]),
    }

    (scores,) = session.run(["score"], feed)

    expected = run.load(device="cpu").score(
        {"user": ["u1", "new"], "price": [3.5, None], "item": [7, 8], "items": [[1, 2, 3], []]}
    )
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)
    assert (tmp_path / "model.onnx.data").stat().st_size >= 500 * 4 * 4
