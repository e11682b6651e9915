"""The server joins posted lines as the other commands join those of files."""

import csv
import gzip
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import FULL, ROOT, START, command, scored, write_csv

LAYOUTS = {"id": ["--event-id=id"], "request": ["--request=context.ranking"], "pair": []}


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def invent_lines(draw):
    """Outcomes come at once, soon or late, some twice, and some without their impression."""
    lines = []
    for ranking in range(260):
        user, when = f"u{draw.randrange(6)}", START + 500 * ranking
        for item in draw.sample(range(60), 3):
            context = {"ranking": ranking, "tab": f"t{draw.randrange(3)}"}
            shown = {"user": user, "product": {"id": item}, "id": f"{ranking}-{item}", "context": context}
            if draw.random() > 0.03:
                lines.append(shown | {"time": when, "event": "view"})
            for event, chance, delays in ("click", 0.4, [0, 5, 700]), ("buy", 0.2, [0, 700, 9000]):
                for _ in range(draw.choice([1, 1, 1, 2]) if draw.random() < chance else 0):
                    late = shown | {"time": when + draw.choice(delays), "event": event}
                    lines.append(late | ({"amount": draw.randrange(1, 90)} if event == "buy" else {}))
    return sorted(lines, key=lambda line: line["time"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_lines_that_are_posted_in_any_order_give_the_scores_of_din_score(folder, serve, tmp_path, layout):
    draw = random.Random(layout)
    lines = invent_lines(draw)
    past, later = lines[:900], lines[900:]
    for name, own in ("past", past), ("all", lines):
        write_lines(tmp_path / f"{name}.jsonl", own)
    derived = [f"--derive={event}=event = '{event}'" for event in ("click", "buy")]
    roles = "--item=product.id", "--keep=context.tab", "--label=click", "--label=buy", "--value=amount", "--shortlist"
    config, run, journal = tmp_path / "log.json", tmp_path / "run", tmp_path / "journal"
    command(
        folder, "din_init", "--events", tmp_path / "past.jsonl", *derived, *roles, *LAYOUTS[layout], "--output", config
    )
    command(folder, "din_train", "--config", config, "--output", run, "--set=train.steps=20", "--device=cpu")
    asked = [
        {"user": f"u{user}", "time": later[0]["time"] + seconds, "context.tab": "t1"}
        for user in range(6)
        for seconds in (600, 20_000, 90_000)
    ]
    write_csv(tmp_path / "pairs.csv", [one | {"product.id": item} for one in asked for item in range(60)])
    flags = "--model", run, "--events", tmp_path / "past.jsonl"
    server = serve(*flags, "--journal", journal)

    # A click may thus come before its impression.
    later = sorted(later, key=lambda line: line["time"] + draw.randrange(3000))
    answers = [server.ok("/events", {"events": later[first : first + 4]}) for first in range(0, len(later), 4)]

    assert sum(answer["updated"] for answer in answers) > len(later) / 5
    pairs = "--pairs", tmp_path / "pairs.csv"
    wanted = [float(row["score"]) for row in scored(folder, "--model", run, "--events", tmp_path / "all.jsonl", *pairs)]
    with_journal = [float(row["score"]) for row in scored(folder, *flags, "--events", journal, *pairs)]
    np.testing.assert_allclose(with_journal, wanted, rtol=2e-6)
    for _ in range(2):
        got = []
        for one in asked:
            body = {"user": one["user"], "time": one["time"], "items": list(range(60))}
            answer = server.ok("/rank", body | {"context": {"context": {"tab": "t1"}}})
            assert answer["ignored"] == []
            got += [score for _, score in sorted(zip(map(int, answer["items"]), answer["scores"], strict=True))]
        np.testing.assert_allclose(got, wanted, rtol=2e-6)
        server.stop()
        server = serve(*flags, "--journal", journal)


def test_a_known_id_brings_an_outcome_once_and_nothing_else(folder, serve, tmp_path):
    flags = "--model=run", "--events=past.csv", "--items=items.csv"
    server = serve(*flags, "--journal", tmp_path / "journal")
    shown = {"event_id": "e1", "user": "u1", "item": 3, "time": START + 150_000, "tab": "t0", "click": 0, "like": 0}
    rank = {"user": "u1", "items": [3, 4], "time": START + 160_000}

    def counts(*events):
        answer = server.ok("/events", {"events": events})
        return answer["added"], answer["updated"], answer["repeated"]

    assert counts(shown, shown) == (1, 0, 1)
    assert counts(shown | {"time": START + 150_009}, shown | {"item": 4}) == (0, 0, 2)
    assert counts(shown | {"click": 1}) == (0, 1, 0)
    server.stop()
    server = serve(*flags, "--journal", tmp_path / "journal")
    assert counts(shown | {"click": 1}, shown) == (0, 0, 2)

    twin = serve(*flags, "--journal", tmp_path / "twin")
    twin.ok("/events", {"events": [shown | {"click": 1}]})
    assert server.ok("/rank", rank) == twin.ok("/rank", rank)


@pytest.mark.skipif(not FULL, reason="it takes minutes")
def test_kuairand_as_nested_lines_gives_the_scores_of_its_flat_twin(folder, serve, tmp_path):
    data = Path(os.environ.get("DIN_KUAIRAND", ROOT / "../shared/data/kuairand"))
    if not data.exists():
        pytest.skip("there is no outside data")
    draw, flat, lines = random.Random(1), [], []
    labels = "click", "long_view", "like", "profile"
    with gzip.open(data / "events.csv.gz", "rt") as file:
        for number, row in enumerate(csv.DictReader(file)):
            when = int(row["time"])
            shown = {"event_id": number, "user": row["user"], "video": {"id": row["item"]}, "page": {"tab": row["tab"]}}
            lines.append(shown | {"time": when, "event": "show"})
            flat.append({"user": row["user"], "video.id": row["item"], "time": when, "page.tab": row["tab"]})
            for label in *labels, "play_ms":
                known_at = when + draw.randrange(1, 600_000)
                has_happened = label == "play_ms" or row[label] == "1"
                flat[-1] |= {label: row[label], f"{label}_time": known_at if has_happened else None}
                if has_happened:
                    played = {"play_ms": int(row[label])} if label == "play_ms" else {}
                    lines.append(shown | {"time": known_at, "event": label} | played)
    write_csv(tmp_path / "flat.csv", flat)
    write_lines(tmp_path / "nested.jsonl", lines)
    last_hour = max(row["time"] for row in flat) - 3_600_000
    scores = []
    for log, own in ("flat.csv", []), ("nested.jsonl", [f"--derive={label}=event = '{label}'" for label in labels]):
        files = "--events", tmp_path / log, "--items", data / "items.csv"
        roles = "--item=video.id", "--items-key=item", "--keep=page.tab", "--value=play_ms"
        config, run = tmp_path / f"{log}.json", tmp_path / f"{log}.run"
        command(folder, "din_init", *files, *roles, *(f"--label={one}" for one in labels), *own, "--output", config)
        command(folder, "din_train", "--config", config, "--output", run, "--device=cpu", "--set=train.epochs=1")
        scores.append([float(row["score"]) for row in scored(folder, "--model", run, *files, f"--since={last_hour}")])
    assert scores[0] == scores[1]

    write_lines(tmp_path / "past.jsonl", (line for line in lines if line["time"] < last_hour))
    server = serve("--model", run, "--events", tmp_path / "past.jsonl", *files[2:], "--journal", tmp_path / "journal")
    got = {}
    for line in sorted((line for line in lines if line["time"] >= last_hour), key=lambda line: line["time"]):
        if line["event"] == "show":
            body = {"user": line["user"], "items": [line["video"]["id"]], "time": line["time"]}
            got[line["event_id"]] = server.ok("/rank", body | {"context": {"page.tab": line["page"]["tab"]}})["scores"][
                0
            ]
        server.ok("/events", {"events": [line]})
    np.testing.assert_allclose([score for _, score in sorted(got.items())], scores[0], rtol=2e-6)
