#!/usr/bin/env python3
"""Times din_serve for a user with half of the log, and for a very late event. It needs the standard library only.

busy_user.py build/bin [--events 1000000]
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from raw_log import run

START, ITEMS = 1_700_000_000, 20_000


def write_log(work: Path, events: int) -> None:
    """The user `busy` has so many events, and others with 50 each have as many together."""
    draw = random.Random(1)
    with (work / "events.csv").open("w") as file:
        file.write("user,item,time,click\n")
        for at in range(2 * events):
            user = "busy" if at % 2 else f"u{draw.randrange(events // 50)}"
            file.write(f"{user},i{draw.randrange(ITEMS)},{START + at},{int(draw.random() < 0.2)}\n")
    (work / "items.csv").write_text("\n".join(["item,brand", *(f"i{item},b{item % 99}" for item in range(ITEMS))]))


def median_ms(connection: http.client.HTTPConnection, route: str, bodies: list[Mapping[str, object]]) -> list[float]:
    """The bodies take turns, so that they meet the same host."""
    seconds: list[list[float]] = [[] for _ in bodies]
    for _ in range(200):
        for own, body in zip(seconds, bodies, strict=True):
            began = time.perf_counter()
            connection.request("POST", route, json.dumps(body).encode())
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200
            own.append(time.perf_counter() - began)
    return [1000 * statistics.median(own) for own in seconds]


def measure(programs: Path, events: int, work: Path) -> None:
    files = "--events", work / "events.csv", "--items", work / "items.csv"
    for count in events // 10, events:
        write_log(work, count)
        for flags in ["--no-ranker", "--drop=click"], ["--label=click"]:
            run(programs / "din_init", *files, *flags, "--output", work / "log.json", "--force")
            seconds, _ = run(programs / "din_train", "--config", work / "log.json", "--dry-run")
            print(f"{2 * count:,} events, {flags[0]}: training's set-up takes {seconds:.1f} s", flush=True)
    run(programs / "din_train", "--config", work / "log.json", "--output", work / "run", "--set=train.steps=1")
    command = programs / "din_serve", "--model", work / "run", *files, "--journal", work / "journal", "--port=0"
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, text=True) as server:
        try:
            ports = (re.search(r"127\.0\.0\.1:(\d+)", line) for line in server.stderr or [])
            connection = http.client.HTTPConnection("127.0.0.1", int(next(filter(None, ports))[1]))
            for excludes in False, True:
                body = {"items": [f"i{item}" for item in range(100)], "exclude_seen": excludes}
                usual, busy = median_ms(connection, "/rank", [{"user": user, **body} for user in ("u1", "busy")])
                print(f"/rank with exclude_seen {excludes}: a usual user {usual:.2f} ms, the busy one {busy:.2f} ms")
            posts = [{"user": "u2", "item": "i1", "time": START + at, "click": 1} for at in (2 * events, 0)]
            usual, late = median_ms(connection, "/events", [{"events": [post]} for post in posts])
            print(f"/events: a new event {usual:.2f} ms, one as old as the log {late:.2f} ms")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000, help="of the busy user")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(args.bin, args.events, Path(folder))
