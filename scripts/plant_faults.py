#!/usr/bin/env python3
"""Plants one fault at a time in a copy of the CUDA back end, and checks that the emulated tests fail.

Every barrier is removed in turn, and some indices are shifted and waits dropped. Run scripts/build.sh test first.
Arguments narrow the faults to the files whose paths hold them.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EDITS = [
    ("layers/cuda/attention.cu", "tile.owners[position + 1] ==", "tile.owners[position] =="),
    ("layers/cuda/attention.cu", "args.dscores.data[tile.begin + position]", "args.dscores.data[position]"),
    ("layers/cuda/pooling.cu", "args.lists.owner(position)", "args.lists.owner(position + 1)"),
    ("layers/cuda/tile_mlp.h", "mlp.biases[layer][output]", "mlp.biases[layer][output / 2]"),
    ("layers/cuda/gru_on_chip.h", "step % 2 * 3", "0 * 3"),
    ("layers/cuda/gru_in_steps.h", "span + args.longest - 1", "args.longest - 1"),
    ("tables/cuda/rows.cu", "other = chunk + lane;", "other = chunk + lane + 1;"),
    ("core/cuda/column_sums.h", "kRows + warp;", "kRows + warp + 1;"),
    ("tables/cuda/rows.cu", "args.earlier[row] == RefreshRows::kFresh", "true"),
    ("device/cuda/drain.h", "cudaStreamWaitEvent(transfers_.get(), set_aside_.get(), 0)", "cudaSuccess"),
    ("device/cuda/drain.h", "cudaEventSynchronize(slot.arrived.get())", "cudaSuccess"),
    ("device/cuda/feed.h", "cudaStreamWaitEvent(compute_, slot.arrived.get(), 0)", "cudaSuccess"),
    ("device/cuda/feed.h", "cudaEventSynchronize(slots_[turn_].taken.get())", "cudaSuccess"),
]


def faults() -> Iterator[tuple[str, int, str, str]]:
    """The file under src/, the offset in it, the text there and what replaces it."""
    for path in sorted((ROOT / "src").glob("*/cuda/*")):
        for match in re.finditer(r"__syncthreads\(\);", path.read_text()):
            yield str(path.relative_to(ROOT / "src")), match.start(), match[0], ";"
    for name, old, new in EDITS:
        yield name, (ROOT / "src" / name).read_text().index(old), old, new


def includes(source: Path, name: str) -> bool:
    quoted = re.findall(r'#include "(.*)"', source.read_text()) if source.exists() else []  # or it is the emulator's
    return source == ROOT / "src" / name or any(includes(ROOT / "src" / header, name) for header in quoted)


def build_module(work: Path, changed: str) -> None:
    """Compiles from the copy what `changed` reaches, and links that with the build's other objects."""
    objects: list[Path] = []
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace(f"{ROOT}/src", f"{work}/src"))
        at = words.index("-o") + 1
        if not re.search("din_(cuda_emulated|emulator).dir", words[at]):
            continue
        if "din_cuda_emulated" in words[at] and includes(Path(entry["file"]), changed):
            words[at] = str(work / f"{len(objects)}.o")
            subprocess.run([*words, "-O1", "-w"], cwd=entry["directory"], check=True)
        objects.append(Path(entry["directory"]) / words[at])
    module = work / "tests/libdin_cuda_emulated.so"
    subprocess.run(
        ["g++", "-shared", *objects, "-lboost_context", f"-Wl,-soname,{module.name}", "-o", module], check=True
    )


def failed_run(work: Path) -> subprocess.CompletedProcess[str] | None:
    """The operations' cases go first: they are quick, and catch most faults."""
    for names in "EveryOperation.Matches*/Emulated*:EveryOperation.Matches*/Reversed*", "*Emulated*:*Reversed*":
        command = [str(work / "tests/din_tests"), "--gtest_fail_fast", "--gtest_brief=1", f"--gtest_filter={names}"]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if run.returncode != 0:
            return run
    return None


def main(wanted: list[str]) -> bool:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copytree(ROOT / "src", work / "src")
        (work / "tests").mkdir()
        shutil.copy(ROOT / "build/tests/din_tests", work / "tests")
        for name in "bin", "lib":  # the tests look for the programs beside their own folder
            (work / name).symlink_to(ROOT / "build" / name)
        build_module(work, "device/cuda/backend.cc")
        if run := failed_run(work):
            raise SystemExit(f"{run.stdout}The tests fail without any planted fault.")
        for name, offset, old, new in faults():
            if wanted and not any(part in name for part in wanted):
                continue
            text = (ROOT / "src" / name).read_text()
            (work / "src" / name).write_text(text[:offset] + new + text[offset + len(old) :])
            build_module(work, name)
            unnoticed = failed_run(work) is None
            missed += unnoticed
            line = text.count("\n", 0, offset) + 1
            print(f"{'MISSED' if unnoticed else 'caught'}  {name}:{line}  {old}", flush=True)
            (work / "src" / name).write_text(text)
    return missed == 0


if __name__ == "__main__":
    raise SystemExit(0 if main(sys.argv[1:]) else 1)
