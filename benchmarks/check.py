#!/usr/bin/env python3
"""Hold the engine against the reference, run in float64: training steps under SGD and Adam, then scores.

check.py build/bin SAMPLES_DIR --model dien --cell augru [--device cuda]
"""

import argparse
import csv
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from engine import call, load_model, make_config, train_engine
from samples import TABLES, Samples, Vocabs
from train import MODEL, Table, run, score

BATCH, ROWS = 96, 500  # the sixth and last batch is short
RATES = {"sgd": 0.1, "adam": 0.002}
INIT_STD = {"sgd": 0.3, "adam": 1.0}  # wide tables, so that attention is not uniform
STEP_TOLERANCE = {"sgd": 0.005, "adam": 0.05}  # error of a tensor's change, relative to that change
ROW_TOLERANCE = (
    2.5e-4  # the same for the median row under Adam, in the tensors that attention passes its gradient on to
)
SCORE_TOLERANCE = 1e-4


def write_rows(source: Path, target: Path, rng: random.Random, negatives: bool) -> None:
    """Real rows, with some histories made empty and some made longer than the cut."""
    rows = [line.split("\t") for line in rng.sample(source.read_text().split("\n")[:-1], ROWS)]
    for at, row in enumerate(rows):
        repeats = {7: 0, 19: 101}.get(at % 50, 1)
        row[4:6] = ["\x02".join([column] * repeats) for column in row[4:6]]
        if negatives:
            drawn = rng.choices(rows, k=len(row[4].split("\x02")) if row[4] else 0)
            if drawn:  # the loss never reads the first kept negative, so it must not matter whether its rows step
                drawn[max(len(drawn) - 100, 0)] = row
            row += ["\x02".join(other[column] for other in drawn) for column in (2, 3)]
    target.write_text("".join("\t".join(row) + "\n" for row in rows))


def train_reference(start: Path, rows: Path, model: dict, optimizer: str) -> dict[str, torch.Tensor]:
    network, weights, vocabs = load_model(start, model)
    tables, samples, lr = {name: Table(w) for name, w in weights.items()}, Samples(rows, vocabs), RATES[optimizer]
    dense = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](network.parameters(), lr)
    for step, first in enumerate(range(0, ROWS, BATCH), 1):
        batch = samples.batch(np.arange(first, min(first + BATCH, ROWS)))
        logits, auxiliary = run(network, tables, batch)
        dense.zero_grad()
        (
            F.binary_cross_entropy_with_logits(logits, batch.label.double()) + model["auxiliary_weight"] * auxiliary
        ).backward()
        dense.step()
        for table in tables.values():
            table.adam(lr, step) if optimizer == "adam" else table.sgd(lr)
    return network.state_dict() | {f"tables.{name}.weight": table.weight for name, table in tables.items()}


def check_start(start: Path, rows: Path, model: dict, init_std: float) -> None:
    """The reference starts from the engine's vocabularies and tables, so they are checked first."""
    _, weights, vocabs = load_model(start, model)
    ids: Vocabs = {name: {} for name in TABLES}
    Samples(rows, ids, grow=True)
    for name in TABLES:
        if wrong := vocabs[name].keys() ^ ids[name].keys():
            raise SystemExit(
                f"vocab/{name}.txt and the training rows differ in {len(wrong)} ids, such as {min(wrong)!r}"
            )
        if not 0.8 < (spread := weights[name].std()) / init_std < 1.2:
            raise SystemExit(
                f"tables.{name}.weight starts with a deviation of {spread:.3g}, and init_std is {init_std}"
            )


def check_steps(args: argparse.Namespace, work: Path, chosen: dict, optimizer: str, retry: int = 0) -> Path:
    loop = {"epochs": 1, "batch_size": BATCH, "shuffle": False, "seed": args.seed + retry}
    config = make_config(work, chosen, {"type": optimizer, "lr": RATES[optimizer]}, loop, init_std=INIT_STD[optimizer])
    if args.model == "dien":
        for field in config["histories"][0]["fields"]:
            field["negative"] = f"{field['target']}_negatives"
    flags = "--device", args.device
    start = train_engine(args.bin, config | {"train": loop | {"steps": 0}}, work / f"{optimizer}-start-{retry}", *flags)
    end = train_engine(args.bin, config, work / f"{optimizer}-end-{retry}", *flags)
    before, got = load_file(start / "weights.safetensors"), load_file(end / "weights.safetensors")
    model = MODEL | chosen
    check_start(start, work / "train.tsv", model, INIT_STD[optimizer])
    shift = f"attention.layers.{len(model['attention'])}.bias"  # softmax ignores it, so its gradient is rounding noise
    for name, want in train_reference(start, work / "train.tsv", model, optimizer).items():
        error, change = (got[name] - want).norm(), (want - before[name]).norm()
        rounding = 5e-7 * want.norm() + 3e-8
        if (
            not (model["softmax"] and name.endswith(shift))
            and not error <= STEP_TOLERANCE[optimizer] * change + rounding
        ):
            raise SystemExit(f"{optimizer}: {name} should change by {change:.3g} and is off by {error:.3g}")
        if optimizer == "adam" and (name.startswith("tables.") or name.endswith("extractor.input.weight")):
            errors, changes = (got[name] - want).norm(dim=1), (want - before[name]).norm(dim=1)
            if not (share := (errors / changes)[changes > 0].median()) <= ROW_TOLERANCE:
                if not retry:  # Adam now and then magnifies rounding this far; a fault shows from any start
                    return check_steps(args, work, chosen, optimizer, retry=1)
                raise SystemExit(f"{optimizer}: the median row of {name} is off by {share:.3g} of its change")
    return end


def check_scores(args: argparse.Namespace, work: Path, folder: Path, model: dict) -> float:
    """Disturbs every tensor first, so that no bias, slope or statistic is left at a neutral value."""
    path = folder / "weights.safetensors"
    disturbed = {
        name: w * (0.5 + torch.rand_like(w)) + 0.05 * torch.rand_like(w) for name, w in load_file(path).items()
    }
    save_file(disturbed, path)
    network, weights, vocabs = load_model(folder, model)
    want = score(network, {name: Table(w) for name, w in weights.items()}, Samples(work / "score.tsv", vocabs))
    output = work / "scores.csv"
    call(
        args.bin / "din_score",
        "--model",
        folder,
        "--input",
        work / "score.tsv",
        "--output",
        output,
        "--device",
        args.device,
    )
    with open(output, newline="") as file:
        got = np.array([float(row["score"]) for row in csv.DictReader(file)])
    if got.shape != want.shape:
        raise SystemExit(f"{len(got)} scores for {len(want)} rows")
    if not (error := np.abs(got - want).max()) <= SCORE_TOLERANCE:
        raise SystemExit(f"the score of row {np.abs(got - want).argmax() + 1} is off by {error:.3g}")
    return error


def main(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    chosen = {"type": args.model} | ({"cell": args.cell} if args.model == "dien" else {}) | json.loads(args.set)
    with tempfile.TemporaryDirectory() as name:
        work, rng = Path(name), random.Random(args.seed)
        write_rows(args.samples / "train.tsv", work / "train.tsv", rng, negatives=args.model == "dien")
        write_rows(args.samples / "test.tsv", work / "unseen.tsv", rng, negatives=False)
        seen = ["\t".join(line.split("\t")[:6]) + "\n" for line in (work / "train.tsv").read_text().split("\n")[:-1]]
        (work / "score.tsv").write_text("".join(seen) + (work / "unseen.tsv").read_text())
        trained = check_steps(args, work, chosen, "sgd")
        check_steps(args, work, chosen, "adam")
        error = check_scores(args, work, trained, MODEL | chosen)
    print(f"{chosen}: SGD and Adam steps agree; scores agree within {error:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", choices=["dnn", "din", "dien"], default="din")
    parser.add_argument("--cell", default="augru")
    parser.add_argument("--set", default="{}", help="JSON that overrides keys of the model")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=1)
    main(parser.parse_args())
