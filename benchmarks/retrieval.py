#!/usr/bin/env python3
"""Each way of reading a long history, on the rows of synthetic_long.json: AUC, speed, and LSH's recall."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from engine import call

TOP = 48
WAYS = {
    "lsh": [],
    "lsh, with default tables": ['tables={"item": {}, "category": {}}'],
    "exact": ['histories.0.retrieve={"type": "exact"}'],
    "category": ['histories.0.retrieve={"type": "category"}'],
    "newest 100": ["histories.0.retrieve=null", "histories.0.max_length=100"],
    "all events": ["histories.0.retrieve=null"],
    "all events, retuned": [
        "histories.0.retrieve=null",
        'model={"type": "din", "softmax": false, "attention": [16]}',
        "tables.category.init_std=0.2",
        "tables.item.init_std=0.01",
        "optimizer.lr=0.003",
        "train.epochs=12",
    ],
}


def recall(model: Path, rows: Path) -> float:
    """The share of the events that `exact` would keep with the model's embeddings, which `lsh` keeps too."""
    tensors = load_file(model / "weights.safetensors")
    vectors = [
        dict(zip((model / "vocab" / f"{name}.txt").read_text().split(), tensors[f"tables.{name}.weight"][1:]))
        for name in ("item", "category")
    ]
    shares = []
    for line in rows.read_text().split("\n")[:500]:
        cells = line.split("\t")
        # The target, and then the events from the newest, since ties go to the newer.
        lists = ([cells[2 + field], *reversed(cells[4 + field].split("\x02"))] for field in range(2))
        x = np.hstack([[table[key] for key in keys] for table, keys in zip(vectors, lists)])
        bits = x @ tensors["histories.clicks.retrieve.projections"] > 0
        distances = -(x[1:] @ x[0]) / np.linalg.norm(x[1:], axis=1), (bits[1:] != bits[0]).sum(1)
        exact, hashed = (set(np.argsort(own, kind="stable")[:TOP]) for own in distances)
        shares.append(len(exact & hashed) / TOP)
    return float(np.mean(shares))


def main(args: argparse.Namespace, work: Path) -> None:
    call(args.bin / "din_synth", "--config", "synthetic_long.json", "--output", work / "rows")
    for way in args.ways:
        flags = [word for setting in WAYS[way] for word in ("--set", setting)]
        flags += ["--output", str(work / "run"), "--force", "--device", args.device, "--threads", args.threads]
        call(args.bin / "din_train", "--config", work / "rows/config.json", *flags)
        metrics = json.loads((work / "run/metrics.json").read_text())
        found = f", recall {recall(work / 'run/model', work / 'rows/test.tsv'):.3f}" if way.startswith("lsh") else ""
        print(
            f"{way}: AUC {metrics['test']['auc']:.4f}, {metrics['samples_per_second']:,.0f} a second{found}", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
