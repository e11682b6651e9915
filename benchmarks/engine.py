"""Drives the engine's commands and reads what they save."""

import json
import subprocess
from pathlib import Path

import torch
from safetensors.torch import load_file

from models import Network
from samples import TABLES, Vocabs

DIM = 18


def make_config(data: Path, model: dict, optimizer: dict, train: dict, **table: float) -> dict:
    fields = [{"target": name, "history": f"{name}_history", "table": name} for name in TABLES[1:]]
    return {
        "version": 1,
        "data": {"format": "dien", "dir": str(data), "train": "train.tsv", "label": "label"},
        "tables": {name: {"dim": DIM, **table} for name in TABLES},
        "features": [{"column": "user", "table": "user"}],
        "histories": [{"name": "clicks", "max_length": 100, "fields": fields}],
        "model": model,
        "optimizer": optimizer,
        "train": train,
    }


def call(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{Path(str(command[0])).name} exited with {done.returncode}: {done.stderr.strip()[-1500:]}")
    return done.stdout


def train_engine(bin_dir: Path, config: dict, output: Path, *flags: object) -> Path:
    path = output.with_suffix(".json")
    path.write_text(json.dumps(config))
    call(bin_dir / "din_train", "--config", path, "--output", output, *flags)
    return output / "model"


def bench_engine(bin_dir: Path, config: Path, *flags: object) -> float:
    """Returns the training samples a second that din_bench measures."""
    figures = json.loads(call(bin_dir / "din_bench", "--config", config, "--no-scoring", "--json", *flags))
    return figures["samples_per_second"]


def load_model(folder: Path, model: dict) -> tuple[Network, dict[str, torch.Tensor], Vocabs]:
    weights = {name: tensor.double() for name, tensor in load_file(folder / "weights.safetensors").items()}
    tables = {name: weights.pop(f"tables.{name}.weight") for name in TABLES}
    network = Network(DIM, 2 * DIM, model).double()
    network.load_state_dict(weights)
    ids = {name: (folder / "vocab" / f"{name}.txt").read_text().split("\n")[:-1] for name in TABLES}
    return network, tables, {name: {key: row for row, key in enumerate(keys, 1)} for name, keys in ids.items()}
