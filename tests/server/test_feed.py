"""Rules, visitors, similar items, a living catalogue, forgetting and experiments."""

import json
import random
import re
import shutil
from collections import Counter

import pytest
from conftest import START, UNDER_SANITIZER, command, refusal, scored, write_csv

NOW = START + 40_000
SHOP = [
    {
        "item": f"i{item}",
        "shelf": f"s{item % 6}",
        "brand": "" if item % 11 == 0 else f"b{item % 7}",
        "price": f"{item * 37 % 100 / 2:.2f}",
        "tags": "|".join(str(tag) for tag in range(4) if item >> tag & 1),
        "stock": int(item % 10 > 0),
    }
    for item in range(150)
]
MODELS = "alone", "stages", "tasks", "both", "sequence"


def invent_impressions():
    """A user keeps to one shelf."""
    draw, events = random.Random(2), []
    for at in range(3000):
        user, item = draw.randrange(60), draw.randrange(150)
        item = item - item % 6 + user % 6 if draw.random() < 0.5 else item
        click = int(draw.random() < (0.8 if item % 6 == user % 6 else 0.05))
        events.append({"user": f"u{user}", "item": f"i{item}", "time": START + 10 * at, "click": click})
    return events


IMPRESSIONS = invent_impressions()
CLICKS = [{key: event[key] for key in ("user", "item", "time")} for event in IMPRESSIONS if event["click"]]


@pytest.fixture(scope="session")
def shop(folder):
    """No model reads any column of the catalogue but the shelf. The rankers take 12 candidates at a time."""
    users = [{"user": f"u{user}", "segment": f"g{user % 6}"} for user in range(60)]
    for name, rows in ("shop", SHOP), ("impressions", IMPRESSIONS), ("shop-clicks", CLICKS), ("segments", users):
        write_csv(folder / f"{name}.csv", rows)
    dropped = [f"--drop={column}" for column in ("brand", "price", "tags", "stock")]
    recipes = ["--no-ranker"], [], ["--label=click"], ["--label=click", "--shortlist"], ["--encoder=sequence"]
    for model, recipe in zip(MODELS, recipes, strict=True):
        command(folder, "din_init", *files_of(model)[1:], *dropped, *recipe, "--max-length=8", f"--output={model}.json")
        settings = ["--set=train.epochs=3", "--set=report.importance_rows=0"]
        settings += ["--set=model.shortlist.candidates=12"] * (model in ("stages", "both"))
        command(folder, "din_train", f"--config={model}.json", f"--output={model}", "--device=cpu", *settings)
    return folder


def files_of(model):
    if model in ("alone", "stages", "sequence"):
        return f"--model={model}", "--events=shop-clicks.csv", "--items=shop.csv"
    return f"--model={model}", "--events=impressions.csv", "--items=shop.csv", "--users=segments.csv"


def ranked(server, user="u1", **keys):
    return server.ok("/rank", {"user": user, "time": NOW, **keys})


def lists_of(answer):
    return answer["items"], answer["scores"]


def invent_conditions(draw):
    """Returns them as `where`, as SQL, and as a test of a row."""
    low, brands, tag = draw.randrange(45), draw.sample(range(7), 3), draw.randrange(4)
    names = [f"b{brand}" for brand in brands]
    kinds = [
        (
            "price",
            {"ge": low, "lt": low + 12},
            f"price >= {low} and price < {low + 12}",
            lambda cell: low <= float(cell) < low + 12,
        ),
        ("brand", names, f"brand in {tuple(names)}", lambda cell: cell in names),
        ("tags", {"not": [tag]}, f"coalesce(instr(tags, '{tag}'), 0) = 0", lambda cell: str(tag) not in cell),
        ("stock", True, "stock = 1", lambda cell: cell == 1),
    ]
    chosen = draw.sample(kinds, draw.randrange(3))
    where = {column: condition for column, condition, _, _ in chosen}
    sql = " and ".join(["1", *(text for _, _, text, _ in chosen)])
    return where, sql, lambda row: all(holds(row[column]) for column, _, _, holds in chosen)


def ids_in(row, column):
    return [own for own in row[column].split("|") if own]


@pytest.mark.parametrize("model", MODELS)
def test_lists_obey_random_rules_are_full_fit_together_and_equal_din_scores(shop, serve, tmp_path, model):
    server, draw, rows = serve(*files_of(model)), random.Random(model), {row["item"]: row for row in SHOP}
    for turn in range(2 if UNDER_SANITIZER else 40):
        where, sql, passes = invent_conditions(draw)
        cap = {column: draw.randint(1, 3) for column in draw.sample(["shelf", "brand", "tags"], draw.randrange(3))}
        user, top, exclude = draw.choice(["u3", "u8", "nobody"]), draw.randint(3, 15), draw.sample(list(rows), 20)
        rules = {"where": where, "cap": cap, "exclude": exclude, "top": top}

        pages = [ranked(server, user, **rules)]
        while len(pages[-1]["items"]) == top:
            pages.append(ranked(server, user, offset=top * len(pages), **rules))

        listed = [item for page in pages for item in page["items"]]
        allowed = {item for item, row in rows.items() if passes(row) and item not in exclude}
        assert len(set(listed)) == len(listed) and set(listed) <= allowed
        counts = Counter((column, own) for item in listed for column in cap for own in ids_in(rows[item], column))
        assert all(count <= cap[column] for (column, _), count in counts.items())
        for item in allowed - set(listed):
            assert any(counts[column, own] == cap[column] for column in cap for own in ids_in(rows[item], column))
        if model in ("alone", "tasks", "sequence") and listed:
            assert ranked(server, user, **rules | {"top": len(listed)})["items"] == listed
        if turn % 5 or not any(map(passes, SHOP)):
            continue
        write_csv(tmp_path / "for.csv", [{"user": user, "time": NOW}])
        write_csv(tmp_path / "exclude.csv", [{"user": user, "item": item} for item in exclude])
        page = draw.randrange(len(pages))
        flags = f"--for={tmp_path / 'for.csv'}", f"--exclude={tmp_path / 'exclude.csv'}", f"--catalogue-where={sql}"
        caps = [f"--cap={column}={most}" for column, most in cap.items()]
        lines = scored(shop, *files_of(model), *flags, *caps, f"--top={top}", f"--offset={page * top}")
        assert ([line["item"] for line in lines], [float(line["score"]) for line in lines]) == lists_of(pages[page])


def test_rules_also_hold_among_a_requests_own_items(shop, serve):
    server, items = serve(*files_of("tasks")), [f"i{item}" for item in range(30)]
    best = ranked(server, items=[*items, "stranger"])["items"]

    answer = ranked(server, items=[*items, "stranger"], where={"stock": 1}, cap={"shelf": 1}, exclude=[best[0]])

    in_stock = [item for item in best[1:] if item != "stranger" and int(item[1:]) % 10]
    best_by_shelf = {int(item[1:]) % 6: item for item in reversed(in_stock)}
    assert answer["items"] == sorted(best_by_shelf.values(), key=best.index)
    assert sorted(ranked(server, where={"brand": None, "item": {"lt": "i12"}})["items"]) == ["i0", "i11", "i110"]
    assert ranked(server, where={"price": 18.5, "shelf": {"in": "s1"}})["items"] == ["i1"]


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ({"where": {"prize": 3}}, 400, 'Did you mean "price"'),
        ({"where": {"price": {"lte": 3}}}, 400, 'operator "lte" .* Did you mean "l'),
        ({"where": {"price; drop table x": 3}}, 400, "no column"),
        ({"where": {"price": {"lt": [1]}}}, 400, "text or a number"),
        ({"cap": {"brands": 1}}, 400, 'Did you mean "brand"'),
        ({"cap": {"brand": 0}}, 400, "from 1 on"),
        ({"offset": -1}, 400, "from 0 on"),
        ({"history": [{"time": 5}]}, 400, "item"),
        ({"history": [[1]]}, 400, "history"),
        ({"arm": "B"}, 400, "no experiment"),
        ({"offset": 45}, 413, "limit is 50"),
        ({"exclude": ["i1"] * 51}, 413, "limit is 50"),
        ({"where": {"brand": ["b"] * 51}}, 413, "limit is 50"),
        ({"where": {f"c{column}": 1 for column in range(33)}}, 413, "limit is 32"),
        ({"cap": {f"c{column}": 1 for column in range(9)}}, 413, "limit is 8"),
        ({"history": ["i1"] * 1001}, 413, "limit is 1000"),
    ],
)
def test_wrong_rules_are_refused_with_their_cause(shop, serve, keys, status, words):
    got, answer = serve(*files_of("alone"), "--max-items=50").call("/rank", {"user": "u1", **keys})

    assert got == status and re.search(words, answer["error"]), answer


def test_mutated_requests_get_a_list_or_a_refusal(shop, serve):
    server, draw = serve(*files_of("both")), random.Random(1)
    values = [
        None,
        True,
        0,
        -1,
        2,
        1e300,
        0.5,
        "",
        "i1",
        "s1",
        "\0",
        "'; --",
        [],
        {},
        ["i2", 3, None],
        [{"item": "i3"}],
    ]
    words = ["price", "tags", "item", "time", "click", "lt", "not", "in", "shelf"]

    def invent(depth):
        if depth == 0 or draw.random() < 0.4:
            return draw.choice(values)
        members = {draw.choice(words): invent(depth - 1) for _ in range(draw.randint(1, 2))}
        return members if draw.random() < 0.7 else [members | {"item": "i4"}]

    statuses, turns = Counter(), 600 if UNDER_SANITIZER else 1500
    for _ in range(turns):
        route, body = draw.choice([("/rank", {"user": "u1"}), ("/similar", {"item": "i1"})])
        keys = ["where", "exclude", "cap", "offset", *["history", "explain"] * (route == "/rank")]
        statuses[server.call(route, body | {draw.choice(keys): invent(3)})[0]] += 1

    assert set(statuses) <= {200, 400, 413} and statuses[200] > turns / 30, statuses


@pytest.mark.parametrize("model", MODELS)
def test_a_callers_history_counts_as_if_it_had_been_posted(shop, serve, tmp_path, model):
    server = serve(*files_of(model), "--journal", tmp_path / "journal")
    label = {"click": 1} if model in ("tasks", "both") else {}
    own = [{"item": item, "time": NOW - 60 * (4 - at), **label} for at, item in enumerate(["i2", "new", "i8", "i14"])]
    items = [event["item"] for event in own]
    write_csv(tmp_path / "history.csv", [{"user": "guest", **event} for event in own])
    write_csv(tmp_path / "for.csv", [{"user": "guest", "time": NOW}])
    flags = f"--history={tmp_path / 'history.csv'}", f"--for={tmp_path / 'for.csv'}", "--top=5", "--exclude-seen"
    visitor = server.ok("/rank", {"history": items, "time": NOW, "top": 5, "exclude_seen": True})
    lines = scored(shop, *files_of(model), *flags)
    assert ([line["item"] for line in lines], [float(line["score"]) for line in lines]) == lists_of(visitor)
    assert ranked(server, "guest", top=5, exclude_seen=True)["items"] != visitor["items"], "it is not stored"

    for user in "guest", "u1":
        before = ranked(server, user, history=own, top=5, exclude_seen=True)
        server.ok("/events", {"events": [{"user": user, **event} for event in own]})
        after = ranked(server, user, top=5, exclude_seen=True)
        assert before["items"] == after["items"] and before["scores"] == pytest.approx(after["scores"], abs=1e-6)
        assert user != "guest" or lists_of(before) == lists_of(visitor)


def test_a_visitors_events_alone_get_the_models_items(shop, tmp_path):
    command(shop, "din_init", "--events=shop-clicks.csv", "--no-ranker", "--output", tmp_path / "ids.json")
    command(shop, "din_train", "--config", tmp_path / "ids.json", "--output", tmp_path / "ids", "--device=cpu")
    write_csv(
        tmp_path / "guest.csv", [{"user": "guest", "item": f"i{6 * at + 2}", "time": NOW + at} for at in range(3)]
    )

    lines = scored(tmp_path, "--model=ids", "--events=guest.csv", "--top=5", "--exclude-seen")

    assert len(lines) == 5 and sum(int(line["item"][1:]) % 6 == 2 for line in lines) >= 4


def test_similar_items_and_reasons_are_of_the_same_shelf_and_equal_din_scores(shop, serve, tmp_path):
    server = serve(*files_of("alone"))
    write_csv(tmp_path / "asked.csv", [{"user": "guest", "item": item} for item in ("i3", "i9", "i4", "i10")])
    asked = f"{tmp_path / 'asked.csv'}"

    nearest = server.ok("/similar", {"item": "i3", "top": 4, "where": {"stock": 1}, "cap": {"brand": 1}})
    explained = server.ok("/rank", {"history": ["i3", "i9", "i4", "i10"], "top": 8, "explain": True, "time": NOW})

    lines = scored(shop, *files_of("alone"), "--similar", asked, "--top=4", "--catalogue-where=stock", "--cap=brand=1")
    assert ([line["similar"] for line in lines[:4]], [float(line["score"]) for line in lines[:4]]) == lists_of(nearest)
    assert "i3" not in nearest["items"] and all(int(item[1:]) % 6 == 3 for item in nearest["items"])
    for item, because in zip(explained["items"], explained["because"], strict=True):
        assert len(because) == 3 and int(because[0][1:]) % 6 == int(item[1:]) % 6
    assert "because" in scored(shop, *files_of("alone"), "--history", asked, "--top=8", "--explain")[0]
    assert server.call("/similar", {"item": "stranger"})[0] == 400
    of_tasks = serve(*files_of("tasks"))
    assert "--shortlist" in of_tasks.call("/similar", {"item": "i3"})[1]["error"]
    past = {event["item"] for event in IMPRESSIONS if event["user"] == "u1"}
    assert all(set(because) <= past for because in ranked(of_tasks, explain=True)["because"])


def test_posts_and_deletes_hold_at_once_after_a_restart_and_for_din_score(shop, serve, tmp_path):
    flags = *files_of("alone"), "--journal", tmp_path / "journal", "--catalogue-where=stock = 1 and price < 1000"
    server = serve(*flags)
    before = ranked(server, top=150)
    first, second, third = before["items"][:3]

    changes = [{"item": first, "stock": 0}, {"item": "i10", "stock": 1}, {"item": third, "brand": None, "colour": 1}]
    assert server.ok("/items", {"items": changes})["ignored"] == ["colour"]
    server.ok("/items", {"items": [{"item": "a/b c", "shelf": "s1", "stock": 1, "price": 5, "tags": ["x", "y"]}]})
    assert server.delete(f"/items/{second}") == {"deleted": second}

    after = ranked(server, top=150)
    assert set(after["items"]) == set(before["items"]) - {first, second} | {"i10", "a/b c"}
    assert after["scores"][after["items"].index(third)] == before["scores"][2], "its shelf is as it was"
    assert after["items"].index("a/b c") < 30 and ranked(server, where={"tags": "y"})["items"] == ["a/b c"]
    assert third in ranked(server, where={"brand": None}, top=99)["items"]
    assert ranked(server, items=[first, second, third])["items"] == [third]
    server.stop()
    write_csv(tmp_path / "for.csv", [{"user": "u1", "time": NOW}])
    more = f"--events={tmp_path / 'journal'}", f"--for={tmp_path / 'for.csv'}", "--top=150", flags[-1]
    assert [line["item"] for line in scored(shop, *files_of("alone"), *more)] == after["items"]
    server = serve(*flags)
    assert ranked(server, top=150) == after
    server.delete("/items/a%2Fb%20c")
    server.ok("/items", {"items": [{"item": second}]})
    assert set(ranked(server, top=150)["items"]) == set(after["items"]) - {"a/b c"} | {second}


def test_a_changed_cell_of_the_catalogue_wins_over_an_older_post(shop, serve, tmp_path):
    shutil.copy(shop / "shop.csv", tmp_path)
    flags = *files_of("alone"), "--items", tmp_path / "shop.csv", "--journal", tmp_path / "journal"
    server = serve(*flags)
    server.ok("/items", {"items": [{"item": "i1", "stock": 7}, {"item": "i2", "stock": 7}]})
    server.stop()

    write_csv(tmp_path / "shop.csv", [row | {"stock": 5} if row["item"] == "i1" else row for row in SHOP])

    assert ranked(serve(*flags), where={"stock": 7})["items"] == ["i2"]


def test_a_forgotten_user_is_as_one_never_seen_and_can_be_purged(shop, serve, tmp_path):
    journal, never = tmp_path / "journal", tmp_path / "never.csv"
    write_csv(never, [event for event in IMPRESSIONS if event["user"] != "u17"])
    server = serve(*files_of("both"), "--journal", journal)
    event = {"user": "u17", "item": "i5", "time": NOW - 500, "click": 1}
    before = ranked(server, "u17", items=["i5", "i6"])
    server.ok("/users", {"users": [{"user": "u17", "segment": "g0"}]})
    assert ranked(server, "u17", items=["i5", "i6"]) != before
    server.ok("/events", {"events": [event | {"user": "u2"}, event]})

    server.delete("/users/u17")

    assert server.ok("/events", {"events": [event]})["forgotten"] == 1
    answers = [ranked(server, user, exclude_seen=True) for user in ("u17", "nobody", "u2")]
    assert answers[0] == answers[1]
    with pytest.raises(AssertionError, match="another server is using"):
        command(shop, "din_forget", "--model=both", "--journal", journal)
    server.stop()
    assert "removed 3 lines" in command(shop, "din_forget", "--model=both", "--journal", journal)
    assert not any("u17" in file.read_text() for file in journal.iterdir())
    server = serve(*files_of("both"), "--journal", journal)
    for user, wanted in zip(("u17", "u2"), answers[1:], strict=True):
        got = ranked(server, user, exclude_seen=True)
        assert got["items"] == wanted["items"] and got["scores"] == pytest.approx(wanted["scores"], abs=1e-6)
    server.ok("/events", {"events": [event | {"time": NOW - 100}]})
    assert ranked(server, "u17") != ranked(server, "nobody"), "a new past begins"
    for name, log in ("forgotten", shop / "impressions.csv"), ("never", never):
        settings = f"--set=data.events={json.dumps([str(log), str(journal)])}", "--set=train.steps=20"
        command(shop, "din_train", "--config=tasks.json", "--output", tmp_path / name, "--device=cpu", *settings)
    weights = [(tmp_path / name / "model/weights.safetensors").read_bytes() for name in ("forgotten", "never")]
    assert weights[0] == weights[1]


def test_arms_are_sticky_share_a_log_and_are_compared_by_their_outcomes(shop, serve, tmp_path):
    settings = "--set=train.epochs=1", "--set=train.seed=2", "--device=cpu"
    command(shop, "din_train", "--config=tasks.json", "--output", tmp_path / "twin", *settings)
    arms = {"A": "tasks", "B": tmp_path / "twin", "C": "both"}
    models = [f"--model={name}={model}" for name, model in arms.items()]
    server = serve(*models, *files_of("tasks")[1:], "--traffic=A=50,B=30,C=20", "--journal", tmp_path / "journal")
    assert server.log.read_text().count("read 3000 events") == 2, "only C has other inputs"

    arm_of = {f"v{user}": ranked(server, f"v{user}", items=["i1"])["arm"] for user in range(600)}

    assert [Counter(arm_of.values())[arm] / 600 for arm in arms] == pytest.approx([0.5, 0.3, 0.2], abs=0.06)
    assert server.meter('din_arm_seconds_count{arm="C"}') == Counter(arm_of.values())["C"]
    clicks = {}
    for arm, least in ("A", 1), ("B", 3), ("C", 1):
        users = [user for user, own in arm_of.items() if own == arm]
        clicks |= {user: least + place % 2 for place, user in enumerate(users)}
    events = [
        {"user": user, "item": f"i{at}", "time": NOW - 9 + at, "click": int(at < count)}
        for user, count in clicks.items()
        for at in range(5)
    ]
    server.ok("/events", {"events": events})
    log = f"--events={tmp_path / 'journal'}"
    for arm, model in arms.items():
        user = next(user for user, own in arm_of.items() if own == arm)
        alone = serve(f"--model={model}", *files_of("tasks")[1:], log)
        answer = ranked(server, user)
        assert answer.pop("arm") == arm and answer == ranked(alone, user)
    assert len({ranked(server, arm=arm)["model"] for arm in arms}) == 3
    for flags in [log], ["tasks", log, *files_of("tasks")[1:]]:
        compared = json.loads(command(shop, "din_compare", *flags, "--json"))["arms"]
        assert compared["B"]["click"]["low"] < 0.4 < compared["B"]["click"]["high"]
        assert [compared[arm]["click"]["verdict"] for arm in "BC"] == ["higher", "unclear"]
    assert "no share" in refusal(shop, *models, *files_of("tasks")[1:], "--traffic=A=1,B=1")


def test_the_description_has_every_route_and_key_and_no_others(shop, serve, tmp_path):
    server = serve(*files_of("both"), "--journal", tmp_path / "journal")
    description = server.ok("/openapi.json")
    schemas = description["components"]["schemas"]
    bodies = {
        "/rank": {"user": "u1", "explain": True},
        "/similar": {"item": "i1"},
        "/events": {"events": [IMPRESSIONS[0]]},
        "/items": {"items": [{"item": "i1", "colour": 1}]},
        "/users": {"users": [{"user": "u1"}]},
        "/v2/models/{name}/infer": {},
    }

    for path, operations in description["paths"].items():
        for method in "get", "post", "delete":
            own = path.format(id="i9", name="din")
            status, answer = server.call(own, bodies.get(path) if method == "post" else None, method=method.upper())
            assert status == (405 if method not in operations else 400 if "infer" in path else 200), (method, path)
            content = operations.get(method, {}).get("responses", {}).get("200", {}).get("content", {})
            if name := content.get("application/json", {}).get("schema", {}).get("$ref", "").split("/")[-1]:
                assert set(schemas[name]["required"]) <= set(answer) <= set(schemas[name]["properties"])
    for path, name in ("/rank", "RankRequest"), ("/similar", "SimilarRequest"):
        listed = server.call(path, {"nothing like any key at all": 1})[1]["error"].split(". ")[1]
        assert set(re.findall(r"\w+", listed)) >= set(schemas[name]["properties"])
        assert listed.count(",") == len(schemas[name]["properties"]) - 1
    routes = re.findall(r"(?<= )/[a-z.]+[a-z]", server.call("/nowhere")[1]["error"])
    assert set(routes) - {"/v"} <= set(description["paths"]) and len(routes) > 6
