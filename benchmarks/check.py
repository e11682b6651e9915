#!/usr/bin/env python3
"""Hold the engine against the reference, run in float64: training steps under SGD and Adam, then scores.

check.py build/bin SAMPLES_DIR --model dien --cell augru [--device cuda]
check.py build/bin SAMPLES_DIR --tasks --positions --set '{"cross": {"rank": 8}}'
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
from objectives import scores_of, total_loss
from samples import TABLES, Samples, Vocabs
from train import MODEL, Table, predict, run

BATCH, ROWS = 96, 500  # the sixth and last batch is short
RATES = {"sgd": 0.1, "adam": 0.002}
INIT_STD = {"sgd": 0.3, "adam": 1.0}  # wide tables, so that attention is not uniform
STEP_TOLERANCE = {"sgd": 0.005, "adam": 0.05}  # error of a tensor's change, relative to that change
ROW_TOLERANCE = (
    2.5e-4  # the same for the median row under Adam, in the tensors that attention passes its gradient on to
)
SCORE_TOLERANCE = 1e-4  # relative to the score, where that is above 1
TASKS: list[dict] = [
    {"name": "click", "label": "label"},
    {"name": "like", "label": "like", "weight": 0.5},
    {"name": "buy", "label": "buy", "given": "click"},
    {"name": "watch", "label": "watch", "loss": "huber", "transform": "log"},
    {"name": "length", "label": "watch", "loss": "squared", "weight": 0.01},
    {"name": "order", "label": "label", "loss": "softmax"},
]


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


def write_labelled_rows(source: Path, rng: random.Random) -> None:
    """Writes the same rows as JSON Lines, with invented labels for TASKS and with requests of four rows."""
    lists = [f"{name}_{kind}" for kind in ("history", "negatives") for name in TABLES[1:]]
    with source.with_suffix(".jsonl").open("w") as file:
        for at, line in enumerate(source.read_text().split("\n")[:-1]):
            label, *cells = line.split("\t")
            row: dict = dict(zip(TABLES, cells)) | {"label": int(label), "request": at // 4}
            row |= {name: cell.split("\x02") if cell else [] for name, cell in zip(lists, cells[3:])}
            row |= {"like": rng.choice([0, 1, None]), "buy": int(label) * rng.randrange(2)}
            row["watch"] = None if at % 9 == 0 else round(rng.expovariate(0.1))
            print(json.dumps(row), file=file)


def read_labels(rows: Path) -> dict[str, torch.Tensor]:
    lines = [json.loads(line) for line in rows.with_suffix(".jsonl").read_text().splitlines()]
    names = {"request", *(task["label"] for task in TASKS)}
    return {name: torch.as_tensor(np.array([line[name] for line in lines], float)) for name in names}


def train_reference(start: Path, rows: Path, model: dict, optimizer: str) -> dict[str, torch.Tensor]:
    network, weights, vocabs = load_model(start, model)
    tables, samples, lr = {name: Table(w) for name, w in weights.items()}, Samples(rows, vocabs), RATES[optimizer]
    dense = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](network.parameters(), lr)
    labels = read_labels(rows)
    for step, first in enumerate(range(0, ROWS, BATCH), 1):
        chosen = np.arange(first, min(first + BATCH, ROWS))
        batch = samples.batch(chosen)
        outputs, auxiliary = run(network, tables, batch)
        if "tasks" in model:
            loss = total_loss(model["tasks"], outputs, labels, torch.as_tensor(chosen))
        else:
            loss = F.binary_cross_entropy_with_logits(outputs, batch.label.double())
        dense.zero_grad()
        (loss + model["auxiliary_weight"] * auxiliary).backward()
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


def reference_model(args: argparse.Namespace, chosen: dict) -> dict:
    model = MODEL | chosen | ({"tasks": TASKS} if args.tasks else {}) | ({"positions": 100} if args.positions else {})
    if "experts" in model:
        model["experts"] = {"shared": 2, "own": 0, "widths": [128]} | model["experts"]
    return model


def check_steps(args: argparse.Namespace, work: Path, chosen: dict, optimizer: str, retry: int = 0) -> Path:
    loop = {"epochs": 1, "batch_size": BATCH, "shuffle": False, "seed": args.seed + retry}
    # Cross layers multiply the sums of up to 100 events with one another, which would overflow with wide tables.
    init_std = INIT_STD[optimizer] / (20 if "cross" in chosen else 1)
    config = make_config(work, chosen, {"type": optimizer, "lr": RATES[optimizer]}, loop, init_std=init_std)
    if args.model == "dien":
        for field in config["histories"][0]["fields"]:
            field["negative"] = f"{field['target']}_negatives"
    if args.tasks:
        config |= {"tasks": TASKS, "data": {"dir": str(work), "train": "train.jsonl", "request": "request"}}
    if args.positions:
        config["histories"][0]["positions"] = True
    flags = "--device", args.device
    start = train_engine(args.bin, config | {"train": loop | {"steps": 0}}, work / f"{optimizer}-start-{retry}", *flags)
    end = train_engine(args.bin, config, work / f"{optimizer}-end-{retry}", *flags)
    before, got = load_file(start / "weights.safetensors"), load_file(end / "weights.safetensors")
    model = reference_model(args, chosen)
    check_start(start, work / "train.tsv", model, init_std)
    shifts = [
        f"tasks.order.head.layers.{len(model['head'])}.bias"
    ]  # a softmax ignores these, so their gradients are noise
    if model["softmax"]:
        shifts.append(f"histories.clicks.attention.layers.{len(model['attention'])}.bias")
    for name, want in train_reference(start, work / "train.tsv", model, optimizer).items():
        error, change = (got[name] - want).norm(), (want - before[name]).norm()
        rounding = 5e-7 * want.norm() + 3e-8
        if name not in shifts and not error <= STEP_TOLERANCE[optimizer] * change + rounding:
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
    outputs = predict(network, {name: Table(w) for name, w in weights.items()}, Samples(work / "score.tsv", vocabs))
    columns = {"score": outputs.sigmoid()}
    if args.tasks:
        columns = {f"score_{name}": scores for name, scores in scores_of(TASKS, outputs).items()}
    want = torch.stack(list(columns.values()), 1).numpy()
    output = work / "scores.csv"
    call(
        args.bin / "din_score",
        "--model",
        folder,
        "--input",
        work / ("score.jsonl" if args.tasks else "score.tsv"),
        "--output",
        output,
        "--device",
        args.device,
    )
    with open(output, newline="") as file:
        got = np.array([[float(row[name]) for name in columns] for row in csv.DictReader(file)])
    if got.shape != want.shape:
        raise SystemExit(f"{len(got)} scores for {len(want)} rows")
    errors = (np.abs(got - want) / np.maximum(1, np.abs(want))).max(1)
    if not (error := errors.max()) <= SCORE_TOLERANCE:
        raise SystemExit(f"the score of row {errors.argmax() + 1} is off by {error:.3g}")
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
        for rows in "train.tsv", "score.tsv":
            write_labelled_rows(work / rows, rng)
        trained = check_steps(args, work, chosen, "sgd")
        check_steps(args, work, chosen, "adam")
        error = check_scores(args, work, trained, reference_model(args, chosen))
    print(f"{chosen}: SGD and Adam steps agree; scores agree within {error:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", choices=["dnn", "din", "dien"], default="din")
    parser.add_argument("--cell", default="augru")
    parser.add_argument("--set", default="{}", help="JSON that overrides keys of the model")
    parser.add_argument("--tasks", action="store_true", help="train a task of every kind, on invented labels")
    parser.add_argument("--positions", action="store_true", help="learn a vector for each place in a history")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=1)
    main(parser.parse_args())
