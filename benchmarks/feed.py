#!/usr/bin/env python3
"""Times a feed on loopback: /rank with and without rules, and a post's way to another replica. It needs redis-server.

feed.py build/bin [--items 1000000] [--requests 40]
"""

import argparse
import http.client
import json
import random
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from raw_log import run

START = 1_700_000_000
RULES: dict[str, dict[str, Any]] = {
    "no rules": {},
    "half, by an id": {"where": {"stock": 1}},
    "half, by a range": {"where": {"price": {"lt": 500}}},
    "one in a thousand, by an id": {"where": {"category": "c7"}},
    "one in a thousand, by a range": {"where": {"price": {"ge": 20, "lt": 21}}},
    "two of a category": {"cap": {"category": 2}},
}
Post = Callable[[str, dict[str, Any]], Any]


def train_shortlist(programs: Path, work: Path, items: int) -> list[str]:
    """Returns the flags that serve it. The model reads the category, and neither the price nor the stock."""
    draw = random.Random(1)
    rows = (f"i{item},c{item % 1000},{draw.random() * 1000:.2f},{draw.randrange(2)}" for item in range(items))
    (work / "items.csv").write_text("\n".join(["item,category,price,stock", *rows]))
    events = (f"u{at % 2000},i{draw.randrange(items)},{START + at}" for at in range(40_000))
    (work / "events.csv").write_text("\n".join(["user,item,time", *events]))
    files = [f"--events={work / 'events.csv'}", f"--items={work / 'items.csv'}"]
    run(programs / "din_init", *files, "--drop=price", "--drop=stock", "--force", "--output", work / "log.json")
    settings = "--set=train.steps=20", "--set=report.ranking_rows=10", "--set=report.importance_rows=0"
    run(programs / "din_train", "--config", work / "log.json", "--output", work / "run", "--force", *settings)
    return [f"--model={work / 'run'}", *files]


def start(stack: ExitStack, *command: object, ready: str) -> re.Match[str]:
    words = [str(word) for word in command]
    process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
    stack.callback(process.terminate)
    assert process.stdout
    return next(found for line in process.stdout if (found := re.search(ready, line)))


def start_server(stack: ExitStack, programs: Path, *flags: object) -> Post:
    port = start(stack, programs / "din_serve", "--port=0", "--threads=1", *flags, ready=r"http://127\.0\.0\.1:(\d+)")[
        1
    ]
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)
    stack.callback(connection.close)

    def post(route: str, body: dict[str, Any]) -> Any:
        connection.request("POST", route, json.dumps(body))
        answer = connection.getresponse()
        assert answer.status == 200, answer.read()
        return json.load(answer)

    return post


def time_rules(post: Post, requests: int) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in RULES}
    for user in range(requests):
        for name, rules in RULES.items():
            began = time.perf_counter()
            answer = post("/rank", {"user": f"u{user}", **rules})
            seconds[name].append(time.perf_counter() - began)
            assert len(answer["items"]) == 10
    for name, own in seconds.items():
        print(f"{name}: {1000 * median(own):.1f} ms, {median(own) / median(seconds['no rules']):.2f} times", flush=True)


def time_replicas(stack: ExitStack, programs: Path, work: Path, flags: list[str], requests: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    syncing = "--appendonly", "yes", "--appendfsync", "always"
    start(
        stack, "redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", work, *syncing, ready="Ready to accept"
    )
    stream = f"--stream=redis://127.0.0.1:{port}/posts"
    first, second = (start_server(stack, programs, *flags, stream, "--journal", work / name) for name in "ab")
    seconds = []
    for at in range(requests):
        began = time.perf_counter()
        first("/events", {"events": [{"user": f"v{at}", "item": "i1", "time": START + 50_000}]})
        while second("/rank", {"user": f"v{at}", "items": ["i1"], "exclude_seen": True})["items"]:
            assert time.perf_counter() - began < 10
        seconds.append(time.perf_counter() - began)
    print(f"from sending a post until it counts on another replica: {1000 * median(seconds):.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=40)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with ExitStack() as servers:
            served = train_shortlist(args.bin, Path(folder), args.items)
            time_rules(start_server(servers, args.bin, *served), args.requests)
        with ExitStack() as servers:
            served = train_shortlist(args.bin, Path(folder), 10_000)
            time_replicas(servers, args.bin, Path(folder), served, 5 * args.requests)
