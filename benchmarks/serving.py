#!/usr/bin/env python3
"""Times din_serve on loopback, beside the library and beside FastAPI with the PyTorch baseline.

serving.py build/bin [--rounds 11] [--requests 400] [--million]

A request ranks 500 candidates for a user with 100 events, with the default DIN. Each side computes on one thread.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

import train
from engine import call, load_model
from samples import Batch

ITEMS, EVENTS = 1000, 100
CANDIDATES = [f"i{item}" for item in range(100, 600)]
BODY = {"user": "u0", "items": CANDIDATES, "top": 10}


def train_model(programs: Path, work: Path, events: int = EVENTS) -> None:
    """User u clicks the items from 10 u on."""
    lines = [
        f"u{user},i{(10 * user + at) % ITEMS},{1_700_000_000 + at},{(user + at) % 2}"
        for user in range(100)
        for at in range(events)
    ]
    (work / "events.csv").write_text("\n".join(["user,item,time,label", *lines]))
    (work / "items.csv").write_text("\n".join(["item,category", *(f"i{item},c{item % 50}" for item in range(ITEMS))]))
    config = {
        "version": 1,
        "data": {"events": "events.csv", "items": {"file": "items.csv", "attributes": ["category"]}},
        "tables": {name: {"init_std": 0.3} for name in ("user", "item", "category")},
        "features": [{"column": "user", "table": "user"}],
        "histories": [{"fields": [{"target": name, "history": name, "table": name} for name in ("item", "category")]}],
        "model": {"type": "din"},
        "train": {"epochs": 1},
    }
    (work / "config.json").write_text(json.dumps(config))
    call(programs / "din_train", "--config", work / "config.json", "--output", work / "run", "--device", "cpu")


def serve_baseline(work: Path, port: int) -> None:
    """It holds the user's history and the items' rows ready, as din_serve does."""
    import fastapi
    import uvicorn

    torch.set_num_threads(1)
    network, weights, vocabs = load_model(work / "run/model", train.MODEL | {"type": "din"})
    network.float().eval()
    tables = {name: train.Table(weight.float()) for name, weight in weights.items()}
    rows = {
        f"i{item}": (vocabs["item"].get(f"i{item}", 0), vocabs["category"][f"c{item % 50}"]) for item in range(ITEMS)
    }
    histories = {"u0": torch.tensor([rows[f"i{item}"] for item in range(EVENTS)])}
    app = fastapi.FastAPI()

    @app.post("/rank")
    async def rank(body: dict[str, Any]) -> dict[str, Any]:
        count, history = len(body["items"]), histories[body["user"]]
        user, lengths = (torch.full((count,), one) for one in (vocabs["user"][body["user"]], len(history)))
        batch = Batch(
            user * 0.0, user, torch.tensor([rows[item] for item in body["items"]]), history.repeat(count, 1), lengths
        )
        with torch.no_grad():
            scores, places = train.run(network, tables, batch)[0].sigmoid().topk(body["top"])
        return {"items": [body["items"][place] for place in places], "scores": scores.tolist()}

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")


@contextmanager
def serving(*command: object) -> Iterator[tuple[int, int, list[float]]]:
    """Yields the port, the process and its scores. The command's last word must take the port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/rank", json.dumps(BODY).encode(), {"Content-Type": "application/json"}
            )
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield (
                port,
                process.pid,
                json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))["scores"],
            )
        finally:
            process.terminate()


def measure(args: argparse.Namespace, work: Path) -> None:
    def bench(*words: object) -> dict[str, float]:
        return json.loads(call(args.bin / "din_load_bench", *words))

    def load(port: int, connections: int, requests: int, *rate: float, body: str = "body.json") -> dict[str, float]:
        return bench("server", port, work / body, connections, requests, *rate)

    train_model(args.bin, work)
    (work / "body.json").write_text(json.dumps(BODY))
    (work / "small.json").write_text(json.dumps({"user": "u0", "items": ["i1", "new"]}))
    files = "--model", work / "run", "--events", work / "events.csv", "--items", work / "items.csv"
    with (
        serving(args.bin / "din_serve", *files, "--device=cpu", "--threads=1", "--port") as (port, process, ours),
        serving(sys.executable, __file__, args.bin, "--baseline", work, "--port") as (their_port, _, theirs),
    ):
        assert max(abs(a - b) for a, b in zip(ours, theirs, strict=True)) < 1e-5
        rounds = []
        for _ in range(args.rounds):
            library, alone = bench("library", work / "run", args.requests // 4), load(port, 1, args.requests // 4)
            full, baseline = load(port, 4, args.requests // 4), load(their_port, 4, args.requests // 50)
            busy = load(port, 16, args.requests, 0.7 * full["rate"])
            rounds.append(
                (library["median"], alone["median"], busy["median"], busy["p99"], full["rate"], baseline["rate"])
            )
        line = (
            "median ms: the library {:.2f}, the server {:.2f}\nat 70% load: median {:.2f} ms, p99 {:.2f} ms\n"
            "requests a second: din_serve {:.0f}, FastAPI and PyTorch {:.1f}"
        )
        print(line.format(*map(statistics.median, zip(*rounds))), flush=True)
        print("at ten times its capacity:", load(port, 400, 10 * args.requests, 10 * full["rate"]))
        print("afterwards:", load(port, 1, args.requests // 4), flush=True)
        for done in range(1, 5 if args.million else 0):
            rate = load(port, 4, 250_000, body="small.json")["rate"]
            pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
            print(
                f"after {250_000 * done:,} small requests, at {rate:,.0f} a second: {pages / 256:.1f} MiB", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--rounds", type=int, default=11, help="many short ones, since a shared host's speed drifts")
    parser.add_argument("--requests", type=int, default=400, help="of a round at 70%% load")
    parser.add_argument("--million", action="store_true", help="also watch the memory over a million small requests")
    parser.add_argument("--baseline", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.baseline:
        serve_baseline(arguments.baseline, arguments.port)
    else:
        with tempfile.TemporaryDirectory() as folder:
            measure(arguments, Path(folder))
