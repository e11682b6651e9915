#!/usr/bin/env python3
"""Checks that each file which the usual build joins with others also compiles alone.

A joined unit hides a missing #include. Run `scripts/build.sh test` and `cmake --preset dev` first.
Arguments narrow the files to those whose paths hold one of them.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands_by_file(build: str) -> dict[str, dict[str, str]]:
    """Leaves out nvcc's commands. The emulator's commands compile the same files."""
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    return {entry["file"]: entry for entry in entries if "nvcc" not in entry["command"].split()[0]}


def compiles(entry: dict[str, str]) -> bool:
    command = [*shlex.split(entry["command"]), "-fsyntax-only"]
    done = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)
    if done.returncode:
        print(done.stderr, flush=True)
    return done.returncode == 0


def main(wanted: list[str]) -> bool:
    already_alone = commands_by_file("build")
    chosen = [
        entry
        for file, entry in commands_by_file("build/dev").items()
        if file not in already_alone and any(part in file for part in wanted or [""])
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(compiles, chosen))
    print(f"{sum(results)} of {len(results)} files compile alone")
    return bool(results) and all(results)


if __name__ == "__main__":
    raise SystemExit(0 if main(sys.argv[1:]) else 1)
