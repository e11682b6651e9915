"""The scoring and ranking parts of suite.py, on a model that the engine has trained."""

import argparse
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

import din
import train
from engine import call, load_model
from samples import Batch, Samples
from stock import Stock
from timing import Rounds, seconds_in_turn

CANDIDATES, EVENTS = 500, 100
STOCK_BATCHES, STOCK_ROWS = 8, 512


class Scorers:
    def __init__(self, args: argparse.Namespace, folder: Path, kind: str, stock: Stock) -> None:
        self.args, self.folder, self.stock = args, folder, stock
        self.network, weights, self.vocabs = load_model(folder, train.MODEL | {"type": kind})
        self.network.float().to(args.device).eval()
        self.tables = {name: train.Table(weight.float().to(args.device)) for name, weight in weights.items()}

    def scoring_rates(self, rows: Path) -> Rounds:
        """din_score goes from a file to a file, start-up included. The others have their rows in memory."""
        samples, output, theirs = Samples(rows, self.vocabs), self.folder.parent / "scores.csv", []
        flags = ["--input", rows, "--output", output, "--threads", self.args.threads, "--device", self.args.device]
        few = np.arange(STOCK_BATCHES * STOCK_ROWS).reshape(STOCK_BATCHES, -1) % len(samples)
        actions: dict[str, Callable[[], object]] = {
            "din": lambda: call(self.args.bin / "din_score", "--model", self.folder, *flags),
            "PyTorch": lambda: theirs.append(train.score(self.network, self.tables, samples)),
            "torch-rechub": lambda: [self.stock.score(self.stock.train.batch(some)) for some in few],
        }
        seconds = seconds_in_turn(self.args.rounds, actions)
        np.testing.assert_allclose(np.loadtxt(output, skiprows=1), theirs[0], rtol=0, atol=1e-4)
        counts = len(samples), len(samples), few.size
        return {name: [count / one for one in own] for (name, own), count in zip(seconds.items(), counts)}

    @torch.no_grad()
    def ranking_rates(self, rows: Path) -> Rounds:
        """Calls a second. din starts from raw ids, and the others from a finished batch."""
        with rows.open() as file:
            fields = [line.split("\t", 4) for line in islice(file, 20_000)]
        items, categories = (list(ids) for ids in zip(*dict.fromkeys((one[2], one[3]) for one in fields)))
        candidates = {"item": items[:CANDIDATES], "category": categories[:CANDIDATES]}
        pasts = [slice(start, start + EVENTS) for start in (CANDIDATES, CANDIDATES + EVENTS)]
        histories = {"item_history": [items[p] for p in pasts], "category_history": [categories[p] for p in pasts]}
        users = pa.table({"user": [fields[0][1]] * 2} | histories)
        # Two histories take turns, so that no neighbours share one.
        pairs = pa.table(users.take(np.arange(CANDIDATES) % 2).to_pydict() | candidates)
        model, catalogue = (
            din.load(self.folder, device=self.args.device, threads=self.args.threads),
            pa.table(candidates),
        )

        ids = torch.tensor([[self.vocabs["item"][i], self.vocabs["category"][c]] for i, c in zip(items, categories)])
        user, lengths = (torch.full((CANDIDATES,), n) for n in (self.vocabs["user"][fields[0][1]], EVENTS))
        batch = Batch(user * 0.0, user, ids[:CANDIDATES], ids[pasts[0]].repeat(CANDIDATES, 1), lengths)
        theirs = train.run(self.network, self.tables, batch)[0].sigmoid().topk(10).values.cpu()
        np.testing.assert_allclose(model.rank(users[:1], catalogue, 10)["score"], theirs, rtol=0, atol=1e-4)
        actions: dict[str, Callable[[], object]] = {
            "din": lambda: model.rank(users[:1], catalogue, 10),
            "din, as unrelated rows": lambda: model.score(pairs),
        }
        others: dict[str, Callable[[], object]] = {
            "PyTorch": lambda: train.run(self.network, self.tables, batch)[0].topk(10).indices.cpu(),
            "torch-rechub": lambda: self.stock.score(Batch(**vars(batch))).topk(10).indices.cpu(),
        }
        rates: Rounds = {name: [] for name in actions | others}
        for calls, some in self.args.rounds * [(30, actions), (2, others)]:
            for name, seconds in seconds_in_turn(calls, some).items():
                rates[name].append(1 / float(np.median(seconds)))
        return rates
