"""A small log, models of it, and servers on loopback that end with their test."""

import csv
import http.client
import json
import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("DIN_BUILD", ROOT / "build")) / "bin"
UNDER_SANITIZER = "DIN_SANITIZED_BUILD" in os.environ
START, SPLIT = 1_709_251_200, 1_709_251_200 + 140_000
FULL = bool(os.environ.get("DIN_FULL_TESTS"))


def words_that_start(program):
    """ThreadSanitizer's build has one instruction set, so only its own din_score gives its server's bits."""
    if UNDER_SANITIZER and program in ("din_serve", "din_score"):
        fixed_addresses = "setarch", os.uname().machine, "--addr-no-randomize"  # which ThreadSanitizer needs
        return [*fixed_addresses, Path(os.environ["DIN_SANITIZED_BUILD"]) / "bin" / program]
    return [BIN / program]


def command(folder, program, *arguments):
    done = subprocess.run(
        [*words_that_start(program), *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def refusal(folder, *flags):
    """Returns what a server says that must not start."""
    words = [*words_that_start("din_serve"), "--port=0", "--device=cpu", *map(str, flags)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2, done.stderr
    return done.stderr


def scored(folder, *flags):
    return list(csv.DictReader(command(folder, "din_score", "--device=cpu", "--output=-", *flags).splitlines()))


def invent_events():
    """Many share their time, and some users and items come only after the split."""
    draw, events = random.Random(1), []
    for _ in range(900):
        when = START + 600 * draw.randrange(280)
        item, click = draw.randrange(33 if when >= SPLIT else 30), int(draw.random() < 0.4)
        user = f"u{draw.randrange(14 if when >= SPLIT else 12)}"
        like = None if draw.random() < 0.1 else int(click and item % 2)
        events.append(
            {"user": user, "item": item, "time": when, "tab": f"t{draw.randrange(3)}", "click": click, "like": like}
        )
    return sorted(events, key=lambda event: event["time"])


EVENTS = invent_events()
LATER = [event for event in EVENTS if event["time"] >= SPLIT]
ITEMS = [{"item": item, "author": f"a{item % 5}", "genres": f"g{item % 3}|g{3 + item % 2}"} for item in range(31)]
PAST = "--events=past.csv", "--items=items.csv"


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """It holds the logs, two models with tasks and counters, `run` and `other`, and `shortlist`."""
    folder = tmp_path_factory.mktemp("log")
    for name, rows in ("events", EVENTS), ("past", EVENTS[: -len(LATER)]), ("items", ITEMS):
        write_csv(folder / f"{name}.csv", rows)
    command(
        folder, "din_init", *PAST, "--label=click", "--label=like", "--keep=tab", "--max-length=9", "--output=log.json"
    )
    command(folder, "din_init", *PAST, "--drop=click", "--drop=like", "--output=clicks.json")
    for config, run, seed in ("log", "run", 1), ("log", "other", 2), ("clicks", "shortlist", 1):
        settings = f"--set=train.seed={seed}", "--set=train.epochs=1", "--set=report.importance_rows=0"
        command(folder, "din_train", f"--config={config}.json", f"--output={run}", "--device=cpu", *settings)
    return folder


class Client:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def call(self, path, body=None, headers=None, method=None):
        """Returns the status, and the answer as JSON if it is that."""
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.connection.request(method or ("GET" if body is None else "POST"), path, payload, headers or {})
        answer = self.connection.getresponse()
        text = answer.read().decode()
        return answer.status, json.loads(text) if answer.headers["Content-Type"] == "application/json" else text

    def ok(self, path, body=None):
        status, answer = self.call(path, body)
        assert status == 200, answer
        return answer

    def delete(self, path):
        status, answer = self.call(path, method="DELETE")
        assert status == 200, answer
        return answer


class Server(Client):
    def __init__(self, folder, log, flags, launcher):
        self.log = log
        with log.open("w") as file:
            words = [*launcher, *words_that_start("din_serve"), "--port=0", "--device=cpu", "--threads=2", *flags]
            self.process = subprocess.Popen([str(word) for word in words], cwd=folder, stderr=file)

    def connect(self):
        self.wait_for(" at http://")
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", self.log.read_text())[1])
        super().__init__(self.port)
        return self

    def wait_for(self, text, times=1):
        deadline = time.monotonic() + 120
        while self.log.read_text().count(text) < times:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.003)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()

    def meter(self, name):
        return float(re.search(rf"^{re.escape(name)} (\S+)$", self.ok("/metrics"), re.MULTILINE)[1])


@pytest.fixture
def serve(folder, tmp_path):
    """Starts servers. One that still runs at the end must stop cleanly, which also shows a sanitizer's findings."""
    servers = []

    def start(*flags, launcher=()):
        servers.append(Server(folder, tmp_path / f"server{len(servers)}.log", flags, launcher))
        return servers[-1].connect()

    yield start
    try:
        for server in servers:
            assert "Sanitizer" not in server.log.read_text(), server.log.read_text()
            if server.process.poll() is None:
                server.stop()
    finally:
        for server in servers:
            server.process.kill()
