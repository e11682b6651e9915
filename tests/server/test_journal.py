"""The journal's files: archived, cut short, shared with the user's own, and left by earlier versions."""

import datetime
import json
import random
import shutil
import signal
import subprocess
import time

import pytest
from conftest import EVENTS, ITEMS, LATER, PAST, ROOT, command, refusal, scored, write_csv

THEN = 1_709_500_000
RANK = {"user": "u1", "items": list(range(30)), "time": THEN}
OWN = [event | {"user": "u1", "event_id": f"e{at}"} for at, event in enumerate(LATER)]


@pytest.fixture
def log(folder, tmp_path):
    (tmp_path / "log").mkdir()
    shutil.copy(folder / "past.csv", tmp_path / "log")
    return tmp_path / "log"


def flags_for(log, journal=None):
    return "--model=run", "--events", log, "--items=items.csv", *(("--journal", journal) if journal else ())


def assert_scores_as_din_score(server, folder, tmp_path, log, user="u1"):
    write_csv(tmp_path / "pairs.csv", [{"user": user, "item": item, "time": THEN, "tab": "t0"} for item in range(30)])
    wanted = [float(row["score"]) for row in scored(folder, *flags_for(log), "--pairs", tmp_path / "pairs.csv")]
    answer = server.ok("/rank", RANK | {"user": user, "context": {"tab": "t0"}})
    got = dict(zip(answer["items"], answer["scores"], strict=True))
    assert [got[str(item)] for item in range(30)] == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    "archiving",
    [
        "mkdir old; gzip -c journal/journal-* >old/1.gz; rm journal/*",
        "mv journal old; mkdir journal",
        "rm -r journal",
        "cp -r journal old; truncate -s 0 journal/*",
        "mv journal old; cp -r old journal",
        "gzip journal/journal-*",
    ],
)
def test_what_is_posted_after_archiving_is_there_after_a_restart(folder, serve, tmp_path, archiving):
    flags = "--model=run", *PAST, "--journal", tmp_path / "journal"
    server = serve(*flags)
    server.ok("/events", {"events": OWN[:1]})
    server.ok("/items", {"items": [{"item": "before"}]})

    subprocess.run(archiving, shell=True, cwd=tmp_path, check=True)
    server.ok("/events", {"events": OWN[1:3]})
    server.ok("/items", {"items": [{"item": "after"}]})

    assert "choose another --journal" in refusal(folder, *flags)
    server.stop()
    server = serve(*flags)
    assert server.ok("/events", {"events": OWN[1:3]})["repeated"] == 2
    assert "after" in server.ok("/rank", {"user": "u1", "top": 99})["items"]
    assert (tmp_path / "journal/journal-00000002.jsonl").exists()


@pytest.mark.parametrize("target", ["log", "elsewhere"])
def test_the_names_of_parts_never_repeat(serve, log, tmp_path, target):
    (tmp_path / target).mkdir(exist_ok=True)
    for day in range(3):
        server = serve(*flags_for(log, tmp_path / "journal"))
        server.ok("/events", {"events": [OWN[day]]})
        server.stop()
        subprocess.run(f"mv journal/* {target}", shell=True, cwd=tmp_path, check=True)
        if target == "log":
            shutil.rmtree(tmp_path / "journal")

    assert [json.loads(part.read_text()) for part in sorted((tmp_path / target).glob("journal-*"))] == OWN[:3]


def test_a_request_that_was_cut_anywhere_is_left_out_by_every_reader(folder, serve, log):
    server = serve(*flags_for(log, log))
    server.ok("/events", {"events": OWN[:2]})
    part, before = log / "journal-00000001.jsonl", server.ok("/rank", RANK)
    first = part.read_bytes()
    server.ok("/events", {"events": OWN[2:6]})
    server.stop()
    both = part.read_bytes()
    ends = [at + 1 for at in range(len(first), len(both) - 1) if both[at] == ord("\n")]

    for size in len(first) + 1, ends[0] - 1, *ends, ends[-1] + 1, len(both) - 2:
        part.write_bytes(both[:size])
        assert len(scored(folder, *flags_for(log), f"--since={LATER[0]['time']}")) == 2
    command(folder, "din_train", "--config=log.json", f"--set=data.events={log}", "--dry-run", "--device=cpu")
    assert serve(*flags_for(log)).ok("/rank", RANK) == before and part.read_bytes() != first
    server = serve(*flags_for(log, log))
    assert server.ok("/rank", RANK) == before and part.read_bytes() == first
    assert server.ok("/events", {"events": OWN[:6]})["added"] == 4


def test_items_of_a_request_that_was_cut_are_left_out(serve, tmp_path):
    flags, file = ("--model=run", *PAST, "--journal", tmp_path / "journal"), tmp_path / "journal/_items.jsonl"
    server = serve(*flags)
    server.ok("/items", {"items": [{"item": "one"}, {"item": "two"}]})
    server.stop()
    file.write_text(file.read_text().splitlines(keepends=True)[0])

    server = serve(*flags)
    server.ok("/items", {"items": [{"item": "three"}]})
    server.stop()

    assert {"one", "two", "three"} & set(serve(*flags).ok("/rank", {"user": "u1", "top": 99})["items"]) == {"three"}


@pytest.mark.parametrize("name", ["journal-2024-03.jsonl", "journal-20240301.jsonl", "journal-00000007.jsonl"])
def test_a_users_file_with_a_name_like_a_parts_is_read_whole_and_never_changed(folder, serve, log, tmp_path, name):
    text = "\n".join(json.dumps(event) for event in OWN[:3])
    (log / name).write_text(text)

    server = serve(*flags_for(log, log))
    server.ok("/events", {"events": OWN[3:5]})
    server.stop()

    assert_scores_as_din_score(serve(*flags_for(log, log)), folder, tmp_path, log)
    assert len(scored(folder, *flags_for(log), f"--since={LATER[0]['time']}")) == 5
    assert (log / name).read_text() == text


def test_a_log_may_be_nothing_but_the_journal(folder, serve, tmp_path):
    journal = tmp_path / "journal"
    server = serve("--model=run", *PAST, "--journal", journal)
    server.ok("/events", {"events": OWN[:50]})
    server.stop()

    server = serve(*flags_for(journal, journal))
    server.ok("/events", {"events": OWN[50:60]})
    server.process.send_signal(signal.SIGHUP)
    server.wait_for("reloaded")
    server.ok("/events", {"events": OWN[60:70]})

    assert_scores_as_din_score(server, folder, tmp_path, journal)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_the_journals_of_every_version_open_whole(serve, tmp_path, version):
    """Each was left by a server that got the requests of posted.json, and ends in half a request.

    Version 3 also has an impression with a later click. Version 4 came through a stream, and has partial posts, a
    deleted item and a forgotten user.
    """
    fixtures = ROOT / "tests/fixtures"
    model = fixtures / "log-model-v1"
    files = [f"--{name}={model / name}.csv" for name in ("events", "items", "users", "earlier")]
    shutil.copytree(fixtures / f"journal-v{version}", tmp_path / "journal")
    posted = json.loads((fixtures / "journal-v1/posted.json").read_text())

    server = serve("--model", model / "model", *files, "--journal", tmp_path / "journal")

    answer = server.ok("/rank", posted["rank"])
    wanted = json.loads((fixtures / f"journal-v{version}/answer.json").read_text()) if version > 2 else posted["answer"]
    assert answer["items"] == wanted["items"]
    assert answer["scores"] == pytest.approx(wanted["scores"], abs=1e-6)
    assert server.ok("/events", posted["events"])["added"] == 0


def test_a_journal_of_a_later_version_is_refused(folder, tmp_path):
    (tmp_path / ".din-journal").write_text('{"version": 5, "last_part": 1}')

    assert "version 5" in refusal(folder, "--model=run", *PAST, "--journal", tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_the_server_equals_din_score_after_random_posts_restarts_and_archiving(folder, serve, log, tmp_path, seed):
    draw, flags = random.Random(seed), flags_for(log, tmp_path / "journal")
    distinct = {(event["user"], event["item"], event["time"]): event for event in LATER}.values()
    waiting = [event | {"event_id": at} for at, event in enumerate(draw.sample(list(distinct), len(distinct)))]
    server, posted = serve(*flags), []

    for step in draw.choices(["post", "retry", "kill", "reload", "move", "compress"], [8, 2, 1, 1, 2, 1], k=40):
        parts = sorted((tmp_path / "journal").glob("journal-*"))
        if step == "post":
            events = [waiting.pop() for _ in range(min(draw.randint(1, 6), len(waiting)))]
            assert server.ok("/events", {"events": events})["added"] == len(events)
            posted += events
        elif step == "retry" and posted:
            assert server.ok("/events", {"events": [draw.choice(posted)]})["repeated"] == 1
        elif step == "kill":
            server.process.kill()
            server.process.wait()
            server = serve(*flags)
        elif step == "reload":
            reloads = server.log.read_text().count("reloaded")
            server.process.send_signal(signal.SIGHUP)
            server.wait_for("reloaded", reloads + 1)
        elif step == "move" and parts:
            shutil.move(draw.choice(parts), log)
        elif step == "compress" and parts and parts[-1].suffix == ".jsonl":
            subprocess.run(["gzip", parts[-1]], check=True)

    rows = [{key: event[key] for key in EVENTS[0]} for event in EVENTS[: -len(LATER)] + posted]
    write_csv(tmp_path / "all.csv", rows)
    for user in {event["user"] for event in posted[-3:]}:
        assert_scores_as_din_score(server, folder, tmp_path, tmp_path / "all.csv", user)
    for part in (tmp_path / "journal").glob("journal-*"):
        shutil.move(part, log)
    assert_scores_as_din_score(server, folder, tmp_path, log)


def test_a_time_in_another_unit_or_far_off_is_refused_even_as_the_first(serve, log):
    server, seconds, now = serve(*flags_for(log, log)), OWN[0]["time"], int(time.time())
    odd_times = {
        seconds * 1000: "size of milliseconds",
        now + 2 * 86400: "in the future",
        "2200-01-01": "in the future",
        0: "before the log",
        "2001-01-01T00:00:00Z": "before the log",
    }

    for odd, words in odd_times.items():
        status, answer = server.call("/events", {"events": [OWN[0] | {"time": odd}]})
        assert status == 400 and words in answer["error"]

    events = [OWN[0], OWN[1] | {"time": now + 3600}, OWN[2] | {"time": seconds - 400 * 86400}]
    assert server.ok("/events", {"events": events})["added"] == 3


def test_counts_of_any_unit_join_a_log_of_dates(folder, serve, log, tmp_path):
    def dated(event):
        return event | {"time": datetime.datetime.fromtimestamp(event["time"], datetime.timezone.utc).isoformat()}

    write_csv(log / "past.csv", [dated(event) for event in EVENTS[: -len(LATER)]])
    server = serve(*flags_for(log, log))
    plain = serve("--model=run", *PAST, "--journal", tmp_path / "journal")

    for event, factor in zip(OWN, (1000, 1, 10**6), strict=False):
        server.ok("/events", {"events": [event | {"time": event["time"] * factor}]})
        plain.ok("/events", {"events": [event]})

    assert server.ok("/rank", RANK) == plain.ok("/rank", RANK)
    assert_scores_as_din_score(server, folder, tmp_path, log)


def test_a_part_of_version_1_in_another_unit_does_not_keep_right_times_out(serve, tmp_path):
    (tmp_path / "journal-00000001.jsonl").write_text(json.dumps(OWN[0] | {"time": OWN[0]["time"] * 1000}) + "\n")

    for added in 1, 0:
        server = serve("--model=run", *PAST, "--journal", tmp_path)
        assert server.ok("/events", {"events": OWN[:2]})["added"] == added
        server.stop()


def test_a_posted_item_holds_until_its_row_in_the_catalogue_changes(serve, tmp_path):
    def started(catalogue, *flags):
        write_csv(tmp_path / "items.csv", list(catalogue.values()))
        return serve("--model=run", "--events=past.csv", "--items", tmp_path / "items.csv", *flags)

    def rows(author, *items):
        return {item: {"item": item, "author": author, "genres": "g1|g4"} for item in items}

    old, journal = {item["item"]: item for item in ITEMS}, ("--journal", tmp_path / "journal")
    server = started(old, *journal)
    for author in "a3", "a4":
        server.ok("/items", {"items": [row | {"_catalogue_row": 1} for row in rows(author, 1, 2, 40, 41).values()]})
    server.stop()
    new, rank = dict(reversed(old.items())) | rows("a0", 2, 41), RANK | {"items": [1, 2, 40, 41]}

    def with_posts(posts, name):
        fresh = started(new, "--journal", tmp_path / name)
        fresh.ok("/items", {"items": list(posts.values())})
        return fresh.ok("/rank", rank)

    server = started(new, *journal)
    assert server.ok("/rank", rank) == with_posts(rows("a4", 1, 40), "second") != started(new).ok("/rank", rank)

    server.ok("/items", {"items": list(rows("a1", 2).values())})
    server.stop()
    wanted = with_posts(rows("a4", 1, 40) | rows("a1", 2), "third")
    assert started(new, *journal).ok("/rank", rank) == wanted


@pytest.mark.parametrize("copied", ["the part", "the events"])
def test_an_event_in_both_the_log_and_the_journal_counts_once(folder, serve, log, tmp_path, copied):
    flags, events = flags_for(log, tmp_path / "journal"), [event | {"user": "u1"} for event in LATER[:9] + LATER[:1]]
    server = serve(*flags)
    server.ok("/events", {"events": events[:5]})
    server.ok("/events", {"events": [event | {"like": None} for event in events[5:]]})
    server.stop()

    if copied == "the part":
        shutil.copy(tmp_path / "journal/journal-00000001.jsonl", log)
    else:
        write_csv(log / "export.csv", events)

    assert_scores_as_din_score(serve(*flags), folder, tmp_path, log)
