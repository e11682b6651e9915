"""What the server turns away, and what it says then."""

import pytest
from conftest import LATER, PAST, Client, refusal

EVENT = LATER[0]
TENSOR = {"name": "item", "shape": [1], "datatype": "BYTES", "data": ["1"]}
BAD_REQUESTS = [
    ("/rank", b'{"user": "u1"', 400, "JSON"),
    ("/rank", b'{"user": "\xff"}', 400, "UTF-8"),
    ("/rank", b'{"user": 1, "user": 2}', 400, "twice"),
    ("/rank", {"items": [1]}, 400, '"user" is missing'),
    ("/rank", {"user": "u1", "itmes": [1]}, 400, 'Did you mean "items"'),
    ("/rank", {"user": "u1", "items": [[1]]}, 400, "text or a number"),
    ("/rank", {"user": "u1", "top": 0.5}, 400, "whole number"),
    ("/rank", {"user": "u1", "time": "soon"}, 400, "as the log does"),
    ("/rank", {"user": "u1", "context": {"tab": [1]}}, 400, "tab"),
    ("/rank", {"user": "u1", "blend": {"lik": 1}}, 400, "like"),
    ("/rank", {"user": "u1", "items": [1] * 51}, 413, "limit is 50"),
    ("/rank", {"user": "u1", "top": 51}, 413, "limit is 50"),
    ("/rank", b'{"user": ' + b"[" * 5000 + b"]" * 5000 + b"}", 413, "nests"),
    ("/rank", b" " * 3_000_000, 413, "--max-body"),
    ("/rank", None, 405, "POST"),
    ("/events", {"events": [EVENT, {"user": "u1", "item": 1}]}, 400, 'events[1] has no "time"'),
    ("/events", {"events": [EVENT, EVENT | {"click": 2}]}, 400, "click"),
    ("/events", {"events": [EVENT, EVENT | {"time": EVENT["time"] * 1000}]}, 400, "time"),
    ("/events", {"event": []}, 400, '"events" is missing'),
    ("/items", {"items": [{"author": "a"}]}, 400, '"item"'),
    ("/v2/models/din/infer", {"inputs": [TENSOR | {"shape": [2]}]}, 400, "shape"),
    ("/v2/models/din/infer", {"inputs": [TENSOR | {"datatype": "FP16"}]}, 400, "FP16"),
    ("/v2/models/din/infer", {"inputs": [TENSOR | {"shape": [51], "data": [1] * 51}]}, 413, "rows"),
    ("/v2/models/din2/infer", {}, 404, "/v2/models/din"),
    ("/run/model/config.json", None, 404, "no route"),
]


def test_bad_requests_get_their_cause_and_change_nothing(serve, tmp_path):
    server = serve("--model=run", *PAST, "--journal", tmp_path / "journal", "--max-items=50", "--max-body=20000")
    before = server.ok("/rank", {"user": EVENT["user"], "time": 1_800_000_000})

    for path, body, status, words in BAD_REQUESTS:
        got, answer = Client(server.port).call(path, body)
        assert got == status and words in answer["error"], (path, answer)

    assert server.ok("/rank", {"user": EVENT["user"], "time": 1_800_000_000}) == before
    assert not list((tmp_path / "journal").glob("[!.]*"))
    assert server.meter('din_requests_total{route="rank",status="413"}') == 4


def test_ids_are_text_or_numbers_and_stay_text(serve, tmp_path):
    server, odd = serve("--model=run", *PAST, "--journal", tmp_path / "journal"), 'a"} 1\n<b>\u00e9'

    added = server.ok(
        "/events", {"events": [{"user": odd, "item": 1, "time": "2024-03-04T10:00:00Z", "more": {"a": []}}]}
    )
    answer = server.ok("/rank", {"user": odd, "items": [7, "7", 7.0, odd, 10**25]})

    assert added == {"added": 1, "updated": 0, "repeated": 0, "missing_columns": ["click", "like", "tab"]}
    assert sorted(answer["items"]) == [str(10**25), "7", "7", "7", odd] and len(set(answer["scores"])) == 2
    assert server.ok("/rank", {"user": "nobody", "items": []})["items"] == []
    assert [server.meter(f'din_unknown_ids_total{{kind="{kind}"}}') for kind in ("user", "item")] == [1, 2]
    assert 0 <= server.meter("din_model_age_seconds") < 3600
    assert "<b>" not in server.ok("/metrics") + server.log.read_text()


def test_keys_of_the_context_that_the_model_does_not_read_are_listed(serve):
    server, without = serve("--model=run", *PAST), serve("--model=shortlist", *PAST)
    body = {"user": "u1", "context": {"Tab": "t1", "tab": "t2", "tba": "t0", "time": 5, "click": 1}}

    assert server.ok("/rank", body)["ignored"] == ["Tab", "tba", "time", "click"]
    assert without.ok("/rank", body)["ignored"] == list(body["context"])
    assert server.ok("/rank", {"user": "u1"})["ignored"] == []


def test_web_pages_and_callers_without_the_token_are_turned_away(serve, tmp_path):
    (tmp_path / "token").write_text("secret\r\n")
    plain, guarded = serve("--model=run"), serve("--model=run", "--token-file", tmp_path / "token")

    def status(server, path="/metrics", **headers):
        return Client(server.port).call(
            path, headers={name.replace("_", "-"): value for name, value in headers.items()}
        )[0]

    assert [status(plain), status(plain, Host="localhost:1"), status(plain, Sec_Fetch_Site="none")] == [200] * 3
    assert [
        status(plain, Origin="null"),
        status(plain, Host="page.example"),
        status(plain, Sec_Fetch_Site="cross-site"),
    ] == [403] * 3
    assert [status(guarded), status(guarded, Authorization="Bearer secre"), status(guarded, "/v2/models/din")] == [
        401
    ] * 3
    assert [
        status(guarded, Authorization="Bearer secret", Host="din.example"),
        status(guarded, "/v2/health/ready"),
    ] == [200] * 2
    assert "--events" in plain.call("/rank", {"user": 1})[1]["error"]
    assert "--journal" in plain.call("/events", {"events": []})[1]["error"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host=0.0.0.0", "--model=absent"], "--token-file"),  # It is refused before it binds.
        (["--host=a name"], "no address"),
        (["--token-file=items.csv"], "one word"),
        (["--journal=journal"], "need --events"),
        (["--allow-empty-block"], "needs --block"),
        (["--events=past.csv"], "--items"),
        (["--name=a/b"], "--name"),
    ],
)
def test_wrong_flags_are_named(folder, flags, words):
    assert words in refusal(folder, "--model=run", *flags)


def test_an_empty_block_file_needs_its_flag(folder, serve, tmp_path):
    (tmp_path / "block.csv").write_text("item\n")
    flags = "--model=run", *PAST, "--block", tmp_path / "block.csv"

    assert "--allow-empty-block" in refusal(folder, *flags)
    assert serve(*flags, "--allow-empty-block").ok("/rank", {"user": "u1"})["items"]
