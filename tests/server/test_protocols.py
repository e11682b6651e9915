"""What the Open Inference Protocol, HTTP, Prometheus and systemd expect of the server."""

import json
import os
import select
import socket

import pytest
from conftest import PAST, ROOT, Client, command, scored

ROWS = [{"label": at % 2, "member": at % 2 == 1, "paid": at % 3 == 0, "item": "a", "past": ["a"]} for at in range(128)]
INFER = "/v2/models/din/infer"


def tensor(name, datatype, data):
    return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data}


INPUTS = [
    tensor("item", "BYTES", ["a"] * 4),
    tensor("past", "BYTES", ["a"] * 4),
    tensor("past__offsets", "INT64", [0, 1, 2, 3, 4]),
    *(tensor(name, "BOOL", [row[name] for row in ROWS[:4]]) for name in ("member", "paid")),
]


@pytest.fixture(scope="module")
def flags_model(tmp_path_factory):
    """It reads one boolean as an id, and one as a number."""
    folder = tmp_path_factory.mktemp("flags")
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    config = {
        "version": 1,
        "data": {"train": "rows.jsonl"},
        "tables": {"member": {"dim": 4}, "item": {"dim": 4}},
        "features": [{"column": "member", "table": "member"}, {"column": "paid"}],
        "histories": [{"fields": [{"target": "item", "history": "past", "table": "item"}]}],
        "model": {"type": "din", "head": [8], "attention": [4]},
        "optimizer": {"lr": 0.03},
        "train": {"epochs": 4, "batch_size": 32},
    }
    (folder / "rows.json").write_text(json.dumps(config))
    command(folder, "din_train", "--config=rows.json", "--output=run", "--device=cpu")
    return folder / "run"


def test_a_bool_tensor_gives_the_scores_of_din_score(serve, flags_model):
    server = serve("--model", flags_model)
    wanted = [float(row["score"]) for row in scored(flags_model.parent, "--model=run", "--input=rows.jsonl")[:4]]
    binary = [{**one, "data": None, "parameters": {"binary_data_size": 4}} for one in INPUTS[3:]]
    head = json.dumps({"inputs": INPUTS[:3] + binary}).encode()
    tail = bytes(INPUTS[3]["data"] + INPUTS[4]["data"])

    answers = [
        server.ok(INFER, {"inputs": INPUTS}),
        server.call(INFER, head + tail, {"Inference-Header-Content-Length": len(head)})[1],
    ]

    assert len(set(wanted)) == 4
    for answer in answers:
        assert answer["outputs"][0]["data"] == pytest.approx(wanted, abs=1e-6)


def test_any_id_of_a_request_is_returned(serve, flags_model):
    server = serve("--model", flags_model)

    assert [server.ok(INFER, {"id": one, "inputs": INPUTS}).get("id") for one in ("", "7", None)] == ["", "7", None]


def test_tritons_other_extensions_are_refused_as_the_manual_says(serve):
    server = serve("--model=run")

    assert [server.call(f"/v2/models/din/{route}")[0] for route in ("config", "stats")] == [404, 404]
    assert server.call("/v2/repository/index", b"")[0] == 404
    assert server.call(INFER, b"", {"Content-Encoding": "gzip"})[0] == 415


def start_chunked(server):
    connection = Client(server.port).connection
    connection.putrequest("POST", "/rank")
    connection.putheader("Transfer-Encoding", "chunked")
    connection.endheaders()
    return connection


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def test_chunked_bodies_are_charged_as_they_grow(serve):
    server = serve("--model=run", *PAST, "--max-body=100000")
    small = [start_chunked(server) for _ in range(48)]
    server.ok("/v2/health/live")
    for connection in small:
        connection.send(chunk(b'{"user"') + chunk(b': "u1"}') + chunk(b""))
    assert [connection.getresponse().status for connection in small] == [200] * 48

    too_large = start_chunked(server)
    too_large.send(chunk(b" " * 60_000) * 2)
    assert too_large.getresponse().status == 413

    large = [start_chunked(server) for _ in range(36)]
    for connection in large:
        connection.send(chunk(b" " * 99_000))
    answered = select.select([connection.sock for connection in large], [], [], 30)[0]
    assert answered[0].recv(12) == b"HTTP/1.1 503"
    for connection in large:
        connection.close()


def test_the_rules_of_http(serve):
    server = serve("--model=run", *PAST)

    def exchange(request):
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            connection.sendall(request.encode())
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read().decode()

    rest = " HTTP/1.1\r\nHost: localhost\r\n\r\n"
    live = exchange("GET /v2/health/live" + rest)
    assert live.startswith("HTTP/1.1 200")
    assert exchange("HEAD /v2/health/live" + rest) + '{"live":true}' == live
    assert exchange("GET http://localhost:1/v2/health/live?a=b" + rest) == live
    assert exchange(("\r\nGET /v2/health/live" + rest) * 2 + "\r\n") == live * 2
    assert "Allow: POST\r\n" in exchange("GET /rank" + rest)
    assert "Allow: GET, HEAD\r\n" in exchange("PUT /metrics" + rest)
    for request, status in [
        ("GET http://page.example/metrics" + rest, 403),
        ("GET /metrics HTTP/1.1\r\n\r\n", 400),
        ("GET /metrics HTTP/1.1\r\nHost: localhost\r\nHost: localhost\r\n\r\n", 400),
        ('POST /rank HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 10\r\n\r\n{"user":1}', 200),
    ]:
        assert exchange(request).startswith(f"HTTP/1.1 {status}"), request


def test_counters_start_at_zero(serve):
    server = serve("--model=run")

    assert server.meter('din_requests_total{route="infer",status="400"}') == 0
    assert server.meter('din_requests_total{route="events",status="503"}') == 0
    assert server.meter('din_posted_total{kind="items",result="repeated"}') == 0


@pytest.mark.parametrize("is_abstract", [False, True])
def test_the_service_manager_is_told_once_the_server_listens(serve, tmp_path, is_abstract):
    name = f"@din-test-{os.getpid()}" if is_abstract else str(tmp_path / "n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + name[1:] if is_abstract else name)
        manager.settimeout(30)

        serve("--model=run", launcher=["env", f"NOTIFY_SOCKET={name}"])

        assert manager.recv(99) == b"READY=1"


def test_the_unit_waits_for_that_has_a_fixed_user_and_needs_no_kill_program():
    lines = (ROOT / "examples/din-serve.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if line[:1].isalpha())

    assert unit["Type"] == "notify" and unit["Group"] == "din" and "DynamicUser" not in unit
    assert unit["ExecReload"].startswith("/bin/sh ")
