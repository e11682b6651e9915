#!/usr/bin/env python3
"""Plants one fault at a time in a copy of the CUDA back end, and checks that the emulated tests fail.

Every barrier of a block or a warp is removed in turn, and some indices are shifted, terms lost and waits dropped.
Run scripts/build.sh test first. Arguments narrow the faults to the files whose paths hold them.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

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
    ("core/cuda/warp_matrix.h", "(kPanels | 1) * kPanelWords", "kPanels * kPanelWords"),  # only a bank conflict
    ("core/cuda/warp_matrix.h", "kDepth % 2 == 1", "false"),
    ("core/cuda/warp_matrix.h", "gradient.add ? rows : LaneRows{}", "LaneRows{}"),
    ("core/cuda/weight_gradient.h", "row < kBlockRows;", "row < kBlockRows - 2 * kWarpRows;"),
    ("layers/cuda/tensor_core_mlp.h", "(sum + total(memory.second_bias_sums, unit)) / 2", "sum / 2"),
    ("layers/cuda/tensor_core_mlp.h", "is_odd ? first : second", "is_odd ? second : first"),
    ("layers/cuda/tensor_core_attention.cu", "owner + run.begin / kWarpRows", "owner"),
    ("layers/cuda/tensor_core_attention.cu", "first += stride", "first += 2 * stride"),
    ("layers/cuda/tensor_core_attention.cu", "tile += stride", "tile += 2 * stride"),
    ("layers/cuda/tensor_core_auxiliary_loss.cu", "state = position - 1", "state = position"),
    ("layers/cuda/tensor_core_auxiliary_loss.cu", "dstate.cells[1] += dstate.cells[3];", ""),
    ("layers/cuda/tensor_core_auxiliary_loss.cu", "lane_column() <= 2", "lane_column() < 2"),
    ("layers/cuda/tensor_core_gru.cu", "histories.positions(step - 1)", "histories.positions(step)"),
    ("layers/cuda/tensor_core_gru.cu", "if (other > steps) steps = other;", "steps = other;"),
    ("layers/cuda/tensor_core_gru.cu", "blend.candidate * reset", "blend.candidate"),
    ("layers/cuda/tensor_core_gru.cu", "continues_list(args.lists, end, position)", "position < end"),
]


class Fault(NamedTuple):
    file: str  # under src/
    offset: int
    old: str
    new: str


def faults() -> Iterator[Fault]:
    for path in sorted((ROOT / "src").glob("*/cuda/*")):
        for match in re.finditer(r"__sync(threads|warp)\(\);", path.read_text()):
            yield Fault(str(path.relative_to(ROOT / "src")), match.start(), match[0], ";")
    for name, old, new in EDITS:
        yield Fault(name, (ROOT / "src" / name).read_text().index(old), old, new)


def includes(source: Path, name: str) -> bool:
    quoted = re.findall(r'#include "(.*)"', source.read_text()) if source.exists() else []  # or it is the emulator's
    return source == ROOT / "src" / name or any(includes(ROOT / "src" / header, name) for header in quoted)


def build_module(work: Path, changed: str) -> None:
    """Compiles from the copy what `changed` reaches, and links that with the build's other objects."""
    objects: list[Path] = []
    for entry in json.loads((ROOT / "build/dev/compile_commands.json").read_text()):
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


def failed_run(work: Path, changed: str) -> subprocess.CompletedProcess[str] | None:
    """The tests that are likeliest to notice a change to that file go first."""
    if re.search("tensor_core|warp_matrix|weight_gradient", changed):
        likeliest = ["TensorCoreKernel*"]
    else:
        likeliest = ["Keys.*", "Rows.*"] if changed.startswith("tables") else ["EveryOperation.Matches*"]
    for suites in likeliest, ["*"]:
        names = ":".join(f"{suite}/{backend}*" for suite in suites for backend in ("Emulated", "Reversed"))
        flags = ["--gtest_fail_fast", "--gtest_brief=1", f"--gtest_filter={names}:*Emulator.*-AtScale*"]
        run = subprocess.run([work / "tests/din_tests", *flags], capture_output=True, text=True, errors="replace")
        if run.returncode != 0:
            return run
    return None


def run_with(fault: Fault) -> subprocess.CompletedProcess[str] | None:
    """Returns the run of the tests that failed, if one did."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copytree(ROOT / "src", work / "src")
        (work / "tests").mkdir()
        shutil.copy(ROOT / "build/tests/din_tests", work / "tests")
        for name in "bin", "lib":  # the tests look for the programs beside their own folder
            (work / name).symlink_to(ROOT / "build" / name)
        source = work / "src" / fault.file
        text = source.read_text()
        source.write_text(text[: fault.offset] + fault.new + text[fault.offset + len(fault.old) :])
        build_module(work, fault.file)
        return failed_run(work, fault.file)


def is_caught(fault: Fault) -> bool:
    caught = run_with(fault) is not None
    line = (ROOT / "src" / fault.file).read_text().count("\n", 0, fault.offset) + 1
    print(f"{'caught' if caught else 'MISSED'}  {fault.file}:{line}  {fault.old}", flush=True)
    return caught


def main(wanted: list[str]) -> bool:
    # The dev build has an object for each file, so a fault needs only a few of them compiled again.
    subprocess.run(["cmake", "--preset", "dev"], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", "--preset", "dev", "--target", "din_cuda_emulated"], cwd=ROOT, check=True)
    chosen = [fault for fault in faults() if not wanted or any(part in fault.file for part in wanted)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        without_a_fault = pool.submit(run_with, Fault("device/cuda/backend.cc", 0, "", ""))
        caught = list(pool.map(is_caught, chosen))
    if run := without_a_fault.result():
        raise SystemExit(f"{run.stdout}The tests fail without any planted fault, so no verdict above holds.")
    return all(caught)


if __name__ == "__main__":
    raise SystemExit(0 if main(sys.argv[1:]) else 1)
