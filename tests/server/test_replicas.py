"""Replicas on a real redis-server, which listens on loopback and ends with its test."""

import http.client
import json
import random
import shutil
import socket
import subprocess
import threading
import time

import pytest
from conftest import PAST, SPLIT, UNDER_SANITIZER, Client, refusal

PASSWORD = "open-sesame"
ASKED = [{"user": f"u{user}", "time": SPLIT + 50_000, "top": 31} for user in range(14)]


class Redis:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "password").write_text(PASSWORD + "\n")
        self.flags = f"--stream=redis://127.0.0.1:{self.port}/posts", f"--stream-password-file={folder / 'password'}"
        self.start()

    def start(self):
        settings = {"bind": "127.0.0.1", "port": self.port, "appendonly": "yes", "appendfsync": "always"}
        settings |= {"requirepass": PASSWORD, "save": ""}
        words = [str(word) for key, value in settings.items() for word in (f"--{key}", value)]
        self.process = subprocess.Popen(["redis-server", *words], cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(lambda: self.command("PING") == "PONG")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def command(self, *words):
        line = "redis-cli", "-h", "127.0.0.1", "-p", str(self.port), "-a", PASSWORD, *words
        return subprocess.run(line, capture_output=True, text=True, timeout=10).stdout.strip()


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def redis(tmp_path):
    (tmp_path / "redis").mkdir()
    server = Redis(tmp_path / "redis")
    yield server
    server.kill()


@pytest.fixture
def flags_of(redis, tmp_path):
    return lambda name: ("--model=run", *PAST, "--journal", tmp_path / str(name), *redis.flags)


def event(number):
    """It has no event_id, so only the stream's order keeps it from counting twice."""
    keys = {"user": f"u{number % 14}", "item": number % 31, "time": SPLIT + number}
    return keys | {"tab": "t1", "click": number % 2, "like": 0}


def times_in(journal):
    lines = [line for part in sorted(journal.glob("journal-*")) for line in part.read_text().splitlines(True)]
    return [json.loads(line)["time"] for line in lines if line.endswith("\n")]


def answers_of(server):
    return [server.ok("/rank", body) for body in ASKED]


def test_every_kind_of_post_reaches_the_others_and_the_password_no_log(serve, flags_of):
    first, second = serve(*flags_of(1)), serve(*flags_of(2))
    before = answers_of(second)

    assert first.ok("/events", {"events": [event(1) | {"event_id": "e1"}]})["added"] == 1
    assert second.ok("/events", {"events": [event(1) | {"event_id": "e1"}]})["repeated"] == 1
    assert first.call("/events", {"events": [{"user": "u1"}]})[0] == 400
    first.ok("/items", {"items": [{"item": 3, "author": "a1"}]})
    second.delete("/items/4")
    first.delete("/users/u2")

    after = answers_of(first)
    wait_until(lambda: answers_of(second) == after)
    assert after != before and "4" not in after[0]["items"]
    assert answers_of(serve(*flags_of(3))) == after, "a new replica catches up before it listens"
    assert PASSWORD not in first.log.read_text()


def test_while_the_stream_is_away_posts_are_refused_and_ranking_goes_on(serve, redis, flags_of):
    server = serve(*flags_of(1))
    server.ok("/events", {"events": [event(1)]})
    before = answers_of(server)

    redis.kill()

    assert server.call("/events", {"events": [event(2)]})[0] == 503
    assert answers_of(server) == before
    wait_until(lambda: server.meter("din_stream_followed") == 0)
    late = serve(*flags_of(2))
    redis.start()
    assert server.ok("/events", {"events": [event(2)]})["added"] == 1
    wait_until(lambda: answers_of(late) == answers_of(server))


@pytest.mark.parametrize("left", [0, 1])
def test_a_replica_that_would_miss_events_does_not_start(serve, redis, flags_of, folder, tmp_path, left):
    ahead, behind = serve(*flags_of("ahead")), serve(*flags_of("behind"))
    behind.ok("/events", {"events": [event(0)]})
    behind.stop()
    for number in 1, 2:
        ahead.ok("/events", {"events": [event(number)]})

    redis.command("XTRIM", "posts", "MAXLEN", str(left))

    for name in "behind", "new":
        assert "would miss" in refusal(folder, *flags_of(name))
    shutil.copytree(tmp_path / "ahead", tmp_path / "copy")
    assert answers_of(serve(*flags_of("copy"))) == answers_of(ahead)


def test_a_stream_that_has_lost_its_data_goes_on_from_the_replicas(serve, redis, flags_of):
    first, second, behind = (serve(*flags_of(name)) for name in (1, 2, 3))
    behind.stop()
    first.ok("/events", {"events": [event(1)]})
    wait_until(lambda: answers_of(second) == answers_of(first))
    redis.command("FLUSHALL")
    behind = serve(*flags_of(3))

    first.ok("/events", {"events": [event(2)]})

    wait_until(lambda: answers_of(second) == answers_of(first))
    behind.wait_for("would miss")
    assert behind.call("/v2/health/ready")[0] == behind.call("/events", {"events": [event(3)]})[0] == 503


def test_wrong_flags_of_a_stream_are_refused_without_its_password(redis, flags_of, folder, tmp_path):
    (tmp_path / "wrong").write_text("not-" + PASSWORD)
    for flags, words in [
        ((*flags_of(1), f"--stream-password-file={tmp_path / 'wrong'}"), "does not accept the password"),
        (flags_of(1)[:-1], "NOAUTH"),
        ((*flags_of(1)[:-2], f"--stream=redis://:{PASSWORD}@127.0.0.1:{redis.port}/posts"), "holds a password"),
        ((*flags_of(1)[:-2], f"--stream=redis://127.0.0.1:{redis.port}"), "HOST:PORT/KEY"),
        (("--model=run", *PAST, *redis.flags), "needs --journal"),
    ]:
        said = refusal(folder, *flags)
        assert words in said and PASSWORD not in said


def test_after_many_kills_all_hold_every_acknowledged_event_once(serve, redis, flags_of, tmp_path):
    replicas, draw = [serve(*flags_of(name)) for name in range(3)], random.Random(1)
    acknowledged, stop = [], threading.Event()

    def post(first):
        own = random.Random(first)
        for number in range(first, 40_000, 2):
            if stop.wait(0.002):
                return
            replica = own.choice(replicas)
            if replica.process.poll() is not None:
                continue
            client = Client(replica.port)
            try:
                status = client.call("/events", {"events": [event(number)]})[0]
            except (OSError, http.client.HTTPException):
                continue
            finally:
                client.connection.close()
            acknowledged.extend([SPLIT + number] * (status == 200))

    posters = [threading.Thread(target=post, args=[first]) for first in range(2)]
    for poster in posters:
        poster.start()
    victims = [0, 1, 2, "stream"] * (3 if UNDER_SANITIZER else 30)
    try:
        for victim in draw.sample(victims, len(victims)):
            time.sleep(draw.random() * 0.04)
            if victim == "stream":
                redis.kill()
                redis.start()
            else:
                replicas[victim].process.kill()
                replicas[victim].process.wait()
                replicas[victim] = serve(*flags_of(victim))
    finally:
        stop.set()
        for poster in posters:
            poster.join()

    replicas[0].ok("/events", {"events": [event(45_000)]})
    wait_until(lambda: all(SPLIT + 45_000 in times_in(tmp_path / str(name)) for name in range(3)))
    held = times_in(tmp_path / "0")
    assert len(held) == len(set(held)) and set(acknowledged) <= set(held) and len(acknowledged) > 30
    assert times_in(tmp_path / "1") == times_in(tmp_path / "2") == held
    wait_until(lambda: answers_of(replicas[0]) == answers_of(replicas[1]) == answers_of(replicas[2]))
