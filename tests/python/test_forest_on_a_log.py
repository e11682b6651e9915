"""Trees that were fitted to a log's written rows, as a feature of the same config."""

import json

import lightgbm
import numpy as np
import pandas as pd
from conftest import command

COLUMNS = ["price", "tab", "brand", "counters(item).click.forever", "dwell"]


def test_a_forest_reads_a_logs_columns_and_counters_alike_on_every_path(tmp_path):
    draw = np.random.default_rng(1)
    items = pd.DataFrame({"item": range(28), "price": draw.uniform(1, 9, 28), "brand": draw.choice(list("abc"), 28)})
    events = pd.DataFrame(
        {
            "user": draw.integers(20, size=1500),
            "item": draw.integers(30, size=1500),
            "time": 1_709_251_200 + 60 * np.arange(1500),
            "tab": draw.choice(["home", "search", None], 1500),
            "dwell": 2**25 + draw.integers(4, size=1500),  # A float32 could not tell these apart.
        }
    )
    chance = 0.1 + 0.3 * (events.item % 2) + 0.2 * (events.tab == "home") + 0.3 * (events.dwell % 2)
    events["click"] = (draw.random(1500) < chance).astype(int)
    events.to_csv(tmp_path / "events.csv", index=False)
    items.to_csv(tmp_path / "items.csv", index=False)
    files = "--events", tmp_path / "events.csv", "--items", tmp_path / "items.csv"
    config = tmp_path / "log.json"
    command("din_init", *files, "--label=click", "--keep=tab", "--output", config)

    def rows_of(name, *settings):
        command("din_prepare", "--config", config, "--output", tmp_path / name, *settings)
        parts = (pd.read_json(tmp_path / name / f"{split}.jsonl", lines=True) for split in ("train", "valid", "test"))
        return pd.concat(parts, ignore_index=True)

    frame = rows_of("rows").assign(dwell=events.dwell).astype({"tab": "category", "brand": "category"})[COLUMNS]
    trees = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(frame, events.click), 8)
    assert all(trees.feature_importance() > 0)
    (tmp_path / "forest.json").write_text(json.dumps(trees.dump_model()))
    spec = json.loads(config.read_text())
    spec["features"].append({"forest": "forest.json", "columns": COLUMNS, "residual": True})
    config.write_text(json.dumps(spec))
    command("din_train", "--config", config, "--output", tmp_path / "run", "--device=cpu", "--set=train.epochs=1")

    def scores(*flags):
        command("din_score", "--model", tmp_path / "run", "--device=cpu", "--output", tmp_path / "out.csv", *flags)
        return pd.read_csv(tmp_path / "out.csv")

    test = events[1350:]
    since = scores(*files, f"--since={test.time.min()}").score
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert abs(metrics["test"]["logloss"] + np.log(np.where(test.click, since, 1 - since)).mean()) < 1e-5
    assert np.corrcoef(since, trees.predict(frame[1350:]))[0, 1] > 0.7
    rows_of("with_forest")
    np.testing.assert_allclose(scores("--input", tmp_path / "with_forest/test.jsonl").score, since, atol=1e-6)
    command("din_train", "--config", tmp_path / "with_forest/config.json", "--dry-run")
    test.to_csv(tmp_path / "for.csv", index=False)
    top = scores(*files, "--top=28", "--for", tmp_path / "for.csv")
    is_own = top.item == np.repeat(test.item.to_numpy(), 28)
    np.testing.assert_array_equal(top.score[is_own], since[test.item.to_numpy() < 28])
