"""Runs the manual's commands as they stand. Each indented line or block is one, and a page's share a folder."""

import csv
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import nbclient
import nbformat
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("DIN_BUILD", ROOT / "build")) / "bin"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The commands are those of the wheel, wherever that is installed.
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}:{BIN}:{os.environ['PATH']}",
    "no_proxy": "*",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
}

# These build and install din. scripts/test.sh and scripts/package_check.sh run them.
ONLY_CHECKED = re.compile(r"scripts/|pip ")
EMULATOR = BIN.parent / "tests/libdin_cuda_emulated.so"
# It starts the tasks through PMIx, and tells them their places as Slurm does.
SRUN = """srun() {
  shift
  mpirun -n 4 bash -c 'export SLURM_PROCID=$OMPI_COMM_WORLD_RANK SLURM_STEP_NUM_TASKS=4
                       unset OMPI_COMM_WORLD_RANK; exec "$@"' - "$@"
}"""

LOG = "din_init --events events.csv --items items.csv --label click --label like --output log.json"
RUN = f"{LOG} && din_train --config log.json --output run"
ROWS = "din_prepare --events events.csv --items items.csv --label click --output rows"
ON_ROWS = "din_train --config rows/config.json --set train.epochs=1 --output"
SYNTHETIC = "din_synth --config synthetic.json --set data.synthetic.train_rows=2000 --set data.synthetic.test_rows=500"
TASKS = {
    "version": 1,
    "data": {"train": "rows.csv"},
    "tasks": [{"name": "click"}, {"name": "like"}, {"name": "watch", "label": "play_ms", "loss": "huber"}],
    "tables": {"item": {}},
    "features": [{"column": "item", "table": "item"}],
    "model": {"type": "dnn"},
}

# What each page takes for granted, besides the invented files.
CLICKS = (
    "din_init --events clicks.csv --items items.csv --output c.json && din_train --config c.json --set train.epochs=1"
)
GIVEN = {
    "coming-from": f"{SYNTHETIC} --output books && for split in train test; do "
    "mv books/$split.tsv books/local_${split}_splitByUser; done",
    "commands": f"{LOG} && {ROWS} && cp rows/test.jsonl users.jsonl && {ON_ROWS} run && "
    "cp -r run monday && cp -r run tuesday",
    "embedding": f"{RUN} && din_prepare --config log.json --output rows --output-format parquet",
    "models": f"cp events.csv rows.csv && echo '{json.dumps(TASKS)}' >t.json && din_train --config t.json --output run",
    # This page's events.csv is a log without labels.
    "prepared-rows": f"{ROWS} --as-of 2024-03-05 && {ON_ROWS} monday && cut -d, -f1-3,6- log/part.csv >events.csv",
    "python": ROWS,
    "scaling": f"{RUN} && mv run model && echo secret >password",
    "server": "mkdir journal && touch journal/journal-00000001.jsonl",
    "serving": f"{RUN} && {CLICKS} --output recommender && cp -r recommender other",
    "tables": f"{SYNTHETIC} --output monday && cp -r monday tuesday && cp monday/config.json shop.json",
    "updating": LOG.replace("events.csv", "log"),
    "warnings": LOG,
}


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def steps_of(page):
    """Returns the language and the text of each, where an indented line has none."""
    found = re.findall(r"^```(\w+)\n((?s:.*?))^```|^    (\S(?:.*(?:\\|,)\n)*.*)", page.read_text(), re.MULTILINE)
    return [(language, block or line) for language, block, line in found if language in ("", "sh", "python")]


def shell(line, folder):
    done = subprocess.run(
        ["bash", "-ec", line], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 or (done.returncode == 3 and "din_compare" in line), f"{line}\n{done.stderr}"
    return done.stdout


def invent_files(folder):
    """Writes one log in the shape of each file that the manual names."""

    def write(name, header, line, rows):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(
            "".join([header + "\n"] * bool(header) + [line.format(**row) + "\n" for row in rows])
        )

    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "build").symlink_to(BIN.parent)
    shell("examples/invent_log.sh . 4000", folder)
    events, items = (
        list(csv.DictReader((folder / name).read_text().splitlines())) for name in ("events.csv", "items.csv")
    )
    for row in events + items:
        row["id"] = int(row["item"][1:])
    for at, row in enumerate(events):
        row |= {"stars": 2 + 3 * int(row["click"]), "kind": at % 3, "tomorrow": int(row["time"]) + 86400}
    users = [{"user": user} for user in sorted({row["user"] for row in events})]
    clicks = [row for row in events if row["click"] == "1"]
    for name in "events.csv", "log/part.csv":
        header = "user,item,time,click,like,play_ms,tab,timestamp,visitorid,event,itemid"
        write(name, header, "{user},{item},{time},{click},{like},{id}{stars},t{kind},{time},{user},view,{id}", events)
    write("clicks.csv", "user,item,time", "{user},{item},{time}", clicks)
    write("arms.csv", "user,arm,click", "{user},{user[1]},{click}", events)
    write("later.csv", "user,item,time", "{user},{item},{tomorrow}", clicks)
    write("pairs.csv", "user,item,tab,userId,movieId", "{user},{item},t0,{user},{id}", events[:5])
    write("ratings.csv", "userId,movieId,rating,timestamp", "{user},{id},{stars},{time}", events)
    write("movies.csv", "movieId,title,genres", "{id},Film {id},{category}|Drama", items)
    write("ratings.dat", "", "{user}::{id}::{stars}::{time}", events)
    write("movies.dat", "", "{id}::Film {id}::{category}|Drama", items)
    write("users.dat", "", "{user}::F::25::4::10001", users)
    write(
        "ml-100k.inter",
        "user_id:token\titem_id:token\trating:float\ttimestamp:float",
        "{user}\t{id}\t{stars}\t{time}",
        events,
    )
    write("ml-100k.item", "item_id:token\tclass:token_seq", "{id}\t{category} Drama", items)
    write("UserBehavior.csv", "", "{user},{id},c,pv,{time}", clicks)
    write("raw_sample.csv", "user,time_stamp,adgroup_id,pid,clk", "{user},{time},{id},p{kind},{click}", events)
    write("ad_feature.csv", "adgroup_id,cate_id,brand,price", "{id},{category},NULL,{id}.5", items)
    write("user_profile.csv", "userid,age_level", "{user},3", users)
    write("behavior_log.csv", "user,time_stamp,btag,cate,brand", "{user},{time},pv,c{kind},b{kind}", events)


def invent_exports(folder):
    """Writes the invented log as each tracker would, with a line for each click and each purchase."""
    lines = {name: [] for name in ("ga4/000000000000", "snowplow.jsonl", "segment.jsonl", "impressions/part.jsonl")}
    clicked, commerce = ["impression,time"], "com_snowplowanalytics_snowplow_ecommerce"
    for at, row in enumerate(csv.DictReader((folder / "events.csv").read_text().splitlines())):
        user, item, shown = row["user"], row["item"], int(row["time"])
        lines["impressions/part.jsonl"].append({"impression": at, "user": user, "item": item, "time": shown})
        clicked += [f"{at},{shown + 9}"] * int(row["click"])
        for kind, delay in enumerate([0, 9, 900][: 1 + int(row["click"]) + int(row["like"])]):
            date = datetime.fromtimestamp(shown + delay, UTC).isoformat()
            lines["ga4/000000000000"].append(
                {
                    "event_timestamp": str((shown + delay) * 10**6),
                    "event_name": ["view_item_list", "select_item", "purchase"][kind],
                    "event_params": [{"key": "page_title", "value": {"string_value": row["tab"], "int_value": None}}],
                    "user_pseudo_id": user,
                    "device": {"category": "mobile" if at % 2 else "desktop"},
                    "items": [{"item_id": item, "item_category": item[-1]}],
                }
            )
            lines["snowplow.jsonl"].append(
                {
                    "event_id": f"{at}-{kind}",
                    "domain_userid": user,
                    "derived_tstamp": date,
                    f"contexts_{commerce}_product_1": [{"id": item}],
                    f"unstruct_event_{commerce}_snowplow_ecommerce_action_1": {
                        "type": ["list_view", "list_click", "transaction"][kind]
                    },
                }
            )
            lines["segment.jsonl"].append(
                {
                    "userId": user if at % 2 else None,
                    "anonymousId": user,
                    "timestamp": date,
                    "event": ["Product List Viewed", "Product Clicked", "Order Completed"][kind],
                    "properties": {"product_id": item} if kind == 1 else {"products": [{"product_id": item}]},
                }
            )
    for name, own in lines.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(json.dumps(line) + "\n" for line in own))
    (folder / "clicked.csv").write_text("\n".join(clicked))
    prices = (f"i{item},2024-03-0{day},{item + day}.5" for item in range(41) for day in (1, 7))
    (folder / "prices.csv").write_text("\n".join(["item,since,price", *prices]))


def test_each_trackers_export_gives_one_row_for_an_impression(tmp_path):
    invent_files(tmp_path)
    invent_exports(tmp_path)

    exports = [line for _, line in steps_of(ROOT / "docs/your-log.md") if "--derive" in line]
    assert len(exports) == 4
    for line in exports:
        rows = re.findall(r"^  (?:train|valid|test) +(\d+) rows", shell(line, tmp_path), re.MULTILINE)
        assert sum(map(int, rows)) == 4000, line


def copy_books_as_parquet(folder):
    names = "CLICKED", "UID", "ITEM", "CATEGORY", "HISTORY_ITEM", "HISTORY_CATEGORY"
    for file in list(folder.glob("books/local_*")):
        columns = zip(*(line.split("\t") for line in file.read_text().splitlines()))
        pq.write_table(pa.table(dict(zip(names, map(list, columns)))), f"{file}.parquet")


def start_server(line, folder, stack):
    """Returns its address. It takes a free port, so that nothing is sent to whatever listens on the usual one."""
    words = [*shlex.split(line), "--port=0"]
    server = stack.enter_context(
        subprocess.Popen(words, cwd=folder, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    )
    stack.callback(server.terminate)
    return next(found[0] for text in server.stderr if (found := re.search(r"127\.0\.0\.1:\d+", text)))


def run_replicas(block, folder):
    """Gives the block free ports, and ends its processes once both replicas listen."""
    with ExitStack() as stack:
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    for usual, port in zip(("6379", "8001", "8002"), free):
        block = re.sub(rf"\b{usual}\b", str(port), block)
    with subprocess.Popen(
        ["bash", "-ec", block + "wait"], cwd=folder, env=ENVIRONMENT, start_new_session=True
    ) as group:
        try:
            for port in free[1:]:
                shell(
                    f"curl -sf --retry 30 --retry-delay 1 --retry-all-errors 127.0.0.1:{port}/v2/health/ready", folder
                )
        finally:
            os.killpg(group.pid, signal.SIGKILL)


def run_on_emulated_gpus(line, folder):
    """A copy of the program finds the emulator in place of the driver. That is slow, so it takes only one step."""
    shell(
        f"mkdir bin lib && cp {BIN}/din_train bin && ln -s {BIN.parent}/lib/* lib && "
        f"ln -sf {EMULATOR} lib/libdin_cuda.so && ln -s {EMULATOR} lib/libcuda.so.1 && "
        f"bin/{line.partition('#')[0]} --set train.steps=1 && rm -r run",
        folder,
    )


def check_flags(line):
    """Each of the project's programs in the line must exist, and know the flags that follow it."""
    known = None
    for word in shlex.split(line.replace("\\\n", ""), comments=True):
        if word == "&&":
            known = None
        elif re.fullmatch(r"(build/bin/)?din_(?!gru)\w+", word):
            known = shell(f"{Path(word).name} --help", ROOT)
        elif re.match(r"(scripts|benchmarks|examples)/", word):
            assert os.access(ROOT / word, os.X_OK), line
            known = (ROOT / word).read_text()
        elif word.startswith("--") and known is not None:
            assert word.split("=")[0] in known, line


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page)], ids=lambda page: page.stem)
def test_commands_work_as_they_stand(page, tmp_path, monkeypatch):
    invent_files(tmp_path)
    if page.stem == "your-log":
        invent_exports(tmp_path)
    shell(GIVEN.get(page.stem, ":"), tmp_path)
    copy_books_as_parquet(tmp_path)
    monkeypatch.chdir(tmp_path)
    address, names = None, {}
    with ExitStack() as server:
        for language, line in steps_of(page):
            lacks_mpi = line.startswith(("mpirun", "srun")) and not (BIN.parent / "lib/libdin_mpi.so").exists()
            lacks_emulator = "--gpus" in line and not EMULATOR.exists()
            if language == "python":
                exec(line, names)
            elif page.stem in ("performance", "testing") or ONLY_CHECKED.match(line) or lacks_mpi or lacks_emulator:
                check_flags(line)
            elif "--gpus" in line:
                run_on_emulated_gpus(line, tmp_path)
            elif line.startswith("redis-server"):
                run_replicas(line, tmp_path)
            elif line.startswith("curl"):
                assert address and "localhost:8000" in line
                assert "error" not in json.loads(shell(line.replace("localhost:8000", address), tmp_path))
            else:
                server.close()
                if line.startswith("din_serve"):
                    address = start_server(line, tmp_path, server)
                    continue
                if re.match(r"din_prepare (?!--recipe|--config)", line):  # Each public log's example stands for itself.
                    shutil.rmtree(tmp_path / "rows", ignore_errors=True)
                shell(f"HOME=$PWD; {SRUN}; {line}", tmp_path)


def test_the_notebook_runs_and_shows_its_report(tmp_path):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("<iframe" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert any("training: 100%" in output.get("text", "") for output in outputs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
                target,
                anchor,
            )
