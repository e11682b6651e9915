#!/usr/bin/env python3
"""din beside the PyTorch baseline and torch-rechub: training, scoring and ranking, on Beauty and Books-shaped rows.

    suite.py build/bin SAMPLES_DIR [--plot speed.svg]

All get the same rows, widths, batch and threads, and take turns. It prints a table of each one's median rate and range
over the rounds. It needs the din package and those of benchmarks/requirements.txt.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt
import numpy as np

import train
from engine import bench_engine, call, make_config, train_engine
from samples import TABLES, Samples, Vocabs
from scoring import Scorers
from stock import Stock
from timing import Rounds, stepping_rate

CONTESTANTS = "din", "PyTorch", "torch-rechub"
SCORED_ROWS = 300_000
Results = dict[str, dict[str, Rounds]]  # by data and model, and then by task


def engine_rate(args: argparse.Namespace, config: Path, batch_size: int, threads: int, grouped: bool) -> float:
    flags = f"--device {args.device} --threads {threads} --seconds {args.seconds}"
    flags += f" --set train.batch_size={batch_size} --set train.grouped={json.dumps(grouped)}"
    return bench_engine(args.bin, config, *flags.split())


def measure(
    args: argparse.Namespace, data: Path, kind: str, samples: Samples, vocabs: Vocabs, work: Path
) -> Iterator[tuple[str, Rounds]]:
    config = make_config(data, {"type": kind}, {}, {"steps": 50, "batch_size": 1024})
    folder = train_engine(args.bin, config, work / "run", "--device", args.device)
    flags = [str(data), *f"--model {kind} --threads {args.threads} --device {args.device} --user".split()]
    ways = {"PyTorch": flags} | ({} if args.device == "cpu" else {"PyTorch, compiled": [*flags, "--compile"]})
    steps = {name: train.Learner(train.parse(way), samples, vocabs).step for name, way in ways.items()}
    stock = Stock(kind, samples, vocabs)
    steps["torch-rechub"] = stock.step
    for size in args.batch_size:
        engine = partial(engine_rate, args, work / "run.json", size)
        rates: dict[str, Callable[[], float]] = {"din": partial(engine, args.threads, False)}
        if size == 1024 and data == args.samples.resolve():
            rates["din, grouped"] = partial(engine, args.threads, True)
            rates |= {"din, one thread": partial(engine, 1, False)} if args.device == "cpu" else {}
        for name, step in steps.items():
            stepping_rate(step, len(samples), size, args.seconds / 2)  # warm-up and compilation
            rates[name] = partial(stepping_rate, step, len(samples), size, args.seconds)
        rounds = [{name: rate() for name, rate in rates.items()} for _ in range(args.rounds)]
        found = {name: [one[name] for one in rounds] for name in rates}
        found["PyTorch"] = max(found["PyTorch"], found.pop("PyTorch, compiled", [0.0]), key=median)
        yield f"batch {size}", found

    rows = work / "rows.tsv"
    with (data / "train.tsv").open() as file:
        rows.write_text("".join(islice(file, SCORED_ROWS)))
    scorers = Scorers(args, folder, kind, stock)
    yield "scoring", scorers.scoring_rates(rows)
    yield "ranking", scorers.ranking_rates(rows)


def describe(rates: list[float]) -> str:
    digits = 0 if median(rates) >= 100 else 1
    return f"{median(rates):,.{digits}f} ±{(max(rates) - min(rates)) / 2 / median(rates):.0%}"


def table_row(case: str, task: str, rounds: Rounds) -> str:
    ratios = (f"{median(rounds['din']) / median(rounds[name]):.1f}" for name in CONTESTANTS[1:])
    return f"| {' | '.join([case, task, *(describe(rounds[name]) for name in CONTESTANTS), *ratios])} |"


def plot(results: Results, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "din", "font.size": 9})
    figure, panels = plt.subplots(1, len(results), figsize=(10, 3.2), sharey=True, layout="constrained")
    for panel, (case, tasks) in zip(panels, results.items()):
        for at, (name, colour) in enumerate(zip(CONTESTANTS, ("#1f6fb2", "#8c8c8c", "#e0a030"))):
            ratios = np.array([np.divide(rounds[name], median(rounds["PyTorch"])) for rounds in tasks.values()])
            middle, places = np.median(ratios, 1), np.arange(len(tasks)) + 0.28 * (at - 1)
            spread = [middle - ratios.min(1), ratios.max(1) - middle]
            panel.barh(places, middle, 0.28, xerr=spread, color=colour, label=name, error_kw={"linewidth": 0.7})
        panel.set(title=case, yticks=range(len(tasks)), yticklabels=list(tasks), ylim=(len(tasks) - 0.4, -0.6))
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Speed, as a multiple of the tuned PyTorch baseline's", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(args: argparse.Namespace, scratch: Path) -> None:
    call(args.bin / "din_synth", "--config", "synthetic_books.json", "--output", scratch / "books")
    print(f"| Rows and model | Task | {' | '.join(CONTESTANTS)} | Over PyTorch | Over torch-rechub |\n{'|---' * 7}|")
    results: Results = {}
    for name, data in {"Beauty": args.samples.resolve(), "Books-shaped": scratch / "books"}.items():
        vocabs: Vocabs = {table: {} for table in TABLES}
        samples = Samples(data / "train.tsv", vocabs, grow=True)
        for kind in "din", "dien":
            case = f"{name}, {kind.upper()}"
            for task, rounds in measure(args, data, kind, samples, vocabs, Path(tempfile.mkdtemp(dir=scratch))):
                results.setdefault(case, {})[task] = rounds
                print(table_row(case, task, rounds), flush=True)
    print()
    for case, tasks in results.items():
        for task, rounds in tasks.items():
            for name in sorted(rounds.keys() - CONTESTANTS):
                ratio = median(rounds[name]) / median(rounds["din"])
                print(f"{case}, {task}: {name}: {describe(rounds[name])}, {ratio:.2f} times din's")
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--batch-size", type=int, nargs="+", default=[128, 1024, 8192])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="of training, for each contestant in each round")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", type=Path, help="an .svg or .png file")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
