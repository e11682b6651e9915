"""din.train(), and its progress in TensorBoard."""

import json
import os
import signal
import threading
import time
from datetime import date

import numpy as np
import pandas as pd
import pytest
from conftest import command, make_config, make_rows
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import din
from din.tensorboard import write_events


def weights(run):
    return (run / "model/weights.safetensors").read_bytes()


def test_files_dicts_and_tables_train_the_commands_model(folder, tmp_path):
    config = make_config(folder)
    (tmp_path / "config.json").write_text(json.dumps(config))
    command("din_train", "--config", tmp_path / "config.json", "--output", tmp_path / "command", "--device", "cpu")

    runs = [
        din.train(tmp_path / "config.json", tmp_path / "file", device="cpu"),
        din.train(config | {"train": {"batch_size": 24}}, tmp_path / "dict", set={"train.epochs": 2}, device="cpu"),
        din.train(config, tmp_path / "table", data={"train": pd.DataFrame(make_rows(100, 1))}, device="cpu"),
    ]

    for run in runs:
        assert weights(run.folder) == weights(tmp_path / "command")
        assert run.metrics["steps"] == 10


def test_bad_input_raises_the_commands_message(folder, tmp_path):
    with pytest.raises(din.InputError, match='Did you mean "optimizer.lr"'):
        din.train(make_config(folder), tmp_path / "run", set={"optimizer.lrr": 1})
    with pytest.raises(din.RunError, match="step"):
        din.train(make_config(folder), tmp_path / "run", set={"optimizer": {"type": "sgd", "lr": 1e30}})
    with pytest.raises(din.InputError, match="nowhere"):
        din.load(tmp_path / "nowhere")


def test_ctrl_c_leaves_a_checkpoint_that_resumes_exactly(folder, tmp_path):
    config = make_config(folder, train={"epochs": 100, "batch_size": 2})

    def interrupt():
        while not (tmp_path / "run/progress.jsonl").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        din.train(config, tmp_path / "run", device="cpu", threads=1)
    assert not (tmp_path / "run/metrics.json").exists()

    resumed = din.train(config, tmp_path / "run", resume=True, device="cpu", threads=1)
    assert weights(resumed.folder) == weights(din.train(config, tmp_path / "whole", device="cpu", threads=1).folder)


def test_tensorboard_reads_the_events(folder, tmp_path):
    run = din.train(
        make_config(folder), tmp_path / "run", set={"data.valid": "new.jsonl"}, tensorboard=tmp_path / "live"
    )
    write_events(run, tmp_path / "later")

    for logdir in "live", "later":
        events = EventAccumulator(str(tmp_path / logdir)).Reload()
        aucs = [(event.step, make_ndarray(event.tensor_proto).item()) for event in events.Tensors("valid/auc")]
        assert aucs == [(one["step"], pytest.approx(one["valid"]["auc"])) for one in run.metrics["validations"]]
        assert len(aucs) == 2 and events.Tensors("train/loss")[-1].step == 10


def test_update_promotes_keeps_and_rolls_back(tmp_path):
    rng = np.random.default_rng(1)
    item, time = rng.integers(30, size=3000), 1_709_251_200 + 144 * np.arange(3000)
    events = {"user": rng.integers(50, size=3000), "item": item, "time": time}
    events["click"] = (rng.random(3000) < 0.1 + 0.6 * (item % 2)) & (np.arange(3000) < 2400)
    config, shop = din.init(events, tmp_path / "log.json", label="click", max_length=5), tmp_path / "shop"

    calls = [din.update(config, shop, as_of=date(2024, 3, day), device="cpu") for day in (4, 5, 5, 6)]

    assert [call["decision"] for call in calls] == ["promoted", "promoted", "unchanged", "kept"]
    assert din.load(shop / "current").tasks == ["click"]
    assert din.update(None, shop, rollback=True)["model"] == "models/000001"
    with pytest.raises(din.InputError, match="no model before"):
        din.update(None, shop, rollback=True)
