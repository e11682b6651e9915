#!/usr/bin/env python3
"""The PyTorch baseline for speed and AUC, tuned as a careful engineer would tune it:
rows parsed once, no padding, each table row gathered and updated once a step, fused Adam.

    train.py SAMPLES_DIR --model dien --batch-size 1024              # AUC after each epoch
    train.py SAMPLES_DIR --model din --batch-size 128 --seconds 10   # speed only

The last line printed is JSON.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import log_loss, roc_auc_score

from models import Network
from samples import TABLES, Batch, Samples, Vocabs

MODEL: dict = {
    "attention": [80, 40],
    "softmax": True,
    "head": [200, 80],
    "activation": "dice",
    "hidden": 36,
    "cell": "augru",
    "auxiliary": [100, 50],
    "auxiliary_weight": 1.0,
}


class Table:
    """Embedding rows under lazy Adam: only the rows that a batch names move."""

    def __init__(self, weight: torch.Tensor) -> None:
        self.weight, self.first, self.second = weight, torch.zeros_like(weight), torch.zeros_like(weight)

    def look_up(self, groups: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        self.rows, inverse = torch.unique(torch.cat(groups), return_inverse=True)
        self.used = self.weight.index_select(0, self.rows).requires_grad_()
        return self.used.index_select(0, inverse).split([len(group) for group in groups])

    @torch.no_grad()
    def sgd(self, lr: float) -> None:
        self.weight.index_add_(0, self.rows, self.used.grad, alpha=-lr)

    @torch.no_grad()
    def adam(self, lr: float, step: int) -> None:
        grad = self.used.grad
        first = self.first.index_select(0, self.rows).lerp_(grad, 0.1)
        second = self.second.index_select(0, self.rows).lerp_(grad * grad, 0.001)
        scale = (second / (1 - 0.999**step)).sqrt_().add_(1e-8)
        self.weight.index_copy_(0, self.rows, self.used.addcdiv_(first, scale, value=-lr / (1 - 0.9**step)))
        self.first.index_copy_(0, self.rows, first)
        self.second.index_copy_(0, self.rows, second)


def run(network: Network, tables: dict[str, Table], batch: Batch) -> tuple[torch.Tensor, torch.Tensor | float]:
    groups = [batch.target, batch.history] + ([] if batch.negative is None else [batch.negative])
    fields = [tables[name].look_up([group[:, k] for group in groups]) for k, name in enumerate(("item", "category"))]
    query, keys, *negatives = (torch.cat(pair, 1) for pair in zip(*fields))
    features = tables["user"].look_up([batch.user])[0] if "user" in tables else query[:, :0]
    return network(features, query, keys, negatives[0] if negatives else None, batch.lengths)


@torch.no_grad()
def predict(network: Network, tables: dict[str, Table], samples: Samples, batch_size: int = 4096) -> torch.Tensor:
    network.eval()
    chunks = np.array_split(np.arange(len(samples)), -(-len(samples) // batch_size))
    return torch.cat([run(network, tables, samples.batch(rows))[0] for rows in chunks]).double()


def score(network: Network, tables: dict[str, Table], samples: Samples, batch_size: int = 4096) -> np.ndarray:
    return predict(network, tables, samples, batch_size).sigmoid().cpu().numpy()


class Learner:
    """The network, its tables and their optimizers, on the training rows."""

    def __init__(self, args: argparse.Namespace, train: Samples, vocabs: Vocabs) -> None:
        torch.manual_seed(args.seed)
        torch.set_num_threads(args.threads)
        if args.device != "cpu":  # a default device slows every call a little
            torch.set_default_device(args.device)
        self.train, self.rng, self.lr, self.steps = train, np.random.default_rng(args.seed), args.lr, 0
        model = MODEL | {"type": args.model} | json.loads(args.set)
        names = TABLES if args.user else TABLES[1:]
        self.tables = {n: Table(torch.randn(len(vocabs[n]) + 1, args.dim) * args.init_std) for n in names}
        self.network = Network(args.dim * args.user, 2 * args.dim, model)
        self.adam = torch.optim.Adam(self.network.parameters(), args.lr, fused=True)
        self.forward = torch.compile(self.network, dynamic=True) if args.compile else self.network
        self.auxiliary_weight = model["auxiliary_weight"]
        self.negatives = self.rng if args.model == "dien" and self.auxiliary_weight else None

    def step(self, rows: np.ndarray) -> None:
        self.steps += 1
        batch = self.train.batch(rows, self.negatives)
        logits, auxiliary = run(self.forward, self.tables, batch)
        self.adam.zero_grad()
        (F.binary_cross_entropy_with_logits(logits, batch.label) + self.auxiliary_weight * auxiliary).backward()
        self.adam.step()
        for table in self.tables.values():
            table.adam(self.lr, self.steps)


def main(args: argparse.Namespace) -> dict:
    vocabs: Vocabs = {name: {} for name in TABLES}
    train = Samples(args.samples / "train.tsv", vocabs, grow=True)
    held = {} if args.seconds else {s: Samples(args.samples / f"{s}.tsv", vocabs) for s in ("valid", "test")}
    learner = Learner(args, train, vocabs)
    rows_timed, seconds = 0, 0.0
    epochs: list[dict] = []
    for epoch in range(10**6 if args.seconds else args.epochs):
        learner.network.train()
        learner.lr = learner.adam.param_groups[0]["lr"] = args.lr * args.decay**epoch
        order = learner.rng.permutation(len(train))
        for start in range(0, len(train), args.batch_size):
            began, rows = time.perf_counter(), order[start : start + args.batch_size]
            learner.step(rows)
            if learner.steps > 10:  # warm-up and compilation are not timed
                rows_timed, seconds = rows_timed + len(rows), seconds + time.perf_counter() - began
            if args.seconds and seconds > args.seconds:
                return {"samples_per_second": round(rows_timed / seconds)}
        epochs.append({"epoch": epoch + 1})
        for split, samples in held.items():
            labels, scores = samples.heads[:, 0], score(learner.network, learner.tables, samples)
            epochs[-1][split] = {
                "auc": round(roc_auc_score(labels, scores), 4),
                "logloss": round(log_loss(labels, scores), 4),
            }
        if held:
            print(epochs[-1], flush=True)
    return max(epochs, key=lambda e: e["valid"]["auc"]) | {
        "samples_per_second": seconds and round(rows_timed / seconds)
    }


def parse(argv: list[str] | None = None, description: str | None = __doc__) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", choices=["dnn", "din", "dien"], default="din")
    parser.add_argument("--set", default="{}", help="JSON that overrides keys of the model")
    parser.add_argument("--user", action="store_true", help="give the head a user embedding")
    parser.add_argument("--compile", action="store_true")
    for flag, default in {
        "batch-size": 128,
        "epochs": 3,
        "lr": 1e-3,
        "decay": 1.0,
        "dim": 18,
        "init-std": 0.01,
        "seed": 1,
        "threads": torch.get_num_threads(),
        "seconds": 0.0,
        "device": "cpu",
    }.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    return parser.parse_args(argv)


if __name__ == "__main__":
    print(json.dumps(main(parse())))
