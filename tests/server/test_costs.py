"""The shortcuts that keep a busy user and a late event cheap leave the scores as they are."""

import random

import numpy as np
from conftest import EVENTS, START, command, scored, write_csv


def invent(draw, count, user, first, last):
    return [
        {
            "user": user or f"u{draw.randrange(12)}",
            "item": draw.randrange(25),
            "time": START + draw.randrange(first, last),
            "tab": f"t{draw.randrange(3)}",
            "click": draw.randrange(2),
            "like": draw.randrange(2),
        }
        for _ in range(count)
    ]


def test_busy_users_and_very_late_events_get_the_scores_of_din_score(folder, serve, tmp_path):
    """One user is busy from the start, one becomes so, and the late events fill several tallies of their own."""
    draw, log = random.Random(3), tmp_path / "log"
    log.mkdir()
    write_csv(log / "past.csv", invent(draw, 20_000, "busy", 0, 200_000) + invent(draw, 1000, "rising", 0, 200_000))
    server = serve("--model=run", "--events", log, "--items=items.csv", "--journal", log / "journal")
    asked = [
        {"user": user, "time": START + seconds, "tab": "t1"}
        for user in ("busy", "rising", "u1")
        for seconds in (20_000, 120_000, 250_000)
    ]
    write_csv(tmp_path / "for.csv", asked)
    write_csv(tmp_path / "pairs.csv", [{**one, "item": item} for one in asked for item in range(31)])

    def check():
        files = "--model=run", "--events", log, "--items=items.csv"
        wanted = [float(row["score"]) for row in scored(folder, *files, "--pairs", tmp_path / "pairs.csv")]
        got = []
        for one in asked:
            body = {"user": one["user"], "time": one["time"], "context": {"tab": "t1"}, "items": list(range(31))}
            answer = server.ok("/rank", body)
            got += [score for _, score in sorted(zip(map(int, answer["items"]), answer["scores"], strict=True))]
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-6)

    for user, count in ("busy", 5), ("rising", 100), (None, 300), ("busy", 3000):
        server.ok(
            "/events", {"events": invent(draw, count, user, 0, 100_000) + invent(draw, 3, user, 199_000, 201_000)}
        )
        check()
    server.ok("/events", {"events": invent(draw, 50, "busy", 0, 9000)})
    server.ok("/items", {"items": [{"item": 3, "author": "a1", "genres": "g0"}]})
    server.ok("/events", {"events": invent(draw, 50, "busy", 190_000, 240_000)})
    check()

    server.ok("/events", {"events": [{"user": "busy", "item": 27, "time": START + 50_000}]})
    for seconds, unseen in (40_000, {25, 26, 27, 28, 29, 30}), (60_000, {25, 26, 28, 29, 30}):
        for candidates in {"top": 99}, {"items": list(range(31))}:
            body = {"user": "busy", "time": START + seconds, "exclude_seen": True, **candidates}
            assert set(map(int, server.ok("/rank", body)["items"])) == unseen


def test_a_history_of_one_kind_follows_posted_events_and_items(folder, serve, tmp_path):
    only = '--set=histories.0.only="author=a1"'
    command(folder, "din_train", "--config=log.json", "--output", tmp_path / "run", "--set=train.steps=9", only)
    log = tmp_path / "log"
    log.mkdir()
    write_csv(log / "past.csv", EVENTS[:400])
    server = serve("--model", tmp_path / "run", "--events", log, "--items=items.csv", "--journal", log / "journal")
    changed = [{"item": 3, "author": "a1", "genres": "g0"}, {"item": 6, "author": "a2", "genres": "g0"}]
    write_csv(tmp_path / "pairs.csv", EVENTS[-40:])

    server.ok("/items", {"items": changed})
    server.ok("/events", {"events": EVENTS[400:]})

    files = "--model", tmp_path / "run", "--events", log, "--items=items.csv"
    for event, row in zip(EVENTS[-40:], scored(folder, *files, "--pairs", tmp_path / "pairs.csv"), strict=True):
        body = {
            "user": event["user"],
            "items": [event["item"]],
            "time": event["time"],
            "context": {"tab": event["tab"]},
        }
        assert abs(server.ok("/rank", body)["scores"][0] - float(row["score"])) < 1e-6


def test_an_anonymous_visitors_event_is_refused_and_not_lost_in_silence(serve, tmp_path):
    server = serve("--model=run", "--events=past.csv", "--items=items.csv", "--journal", tmp_path / "journal")

    status, answer = server.call("/events", {"events": [{"user": "undefined", "item": 1, "time": START}]})

    assert status == 400 and "visitor without an id" in answer["error"]
