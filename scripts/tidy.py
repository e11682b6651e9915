#!/usr/bin/env python3
"""Runs clang-tidy over every unit of the build, C++ and CUDA, or over those whose paths hold one of the arguments."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

DATABASE = Path("build/tidy")


def host_commands() -> dict[str, dict[str, str]]:
    """One command a file, and none of nvcc's, whose flags clang does not take."""
    entries = json.loads(Path("build/compile_commands.json").read_text())
    return {e["file"]: e for e in entries if "nvcc" not in e["command"].split()[0] and "/generated/" not in e["file"]}


def is_clean(file: str) -> bool:
    # One instruction set is enough: the kernels' source is the same for all.
    command = [
        "clang-tidy-22",  # earlier ones spend most of their time in the libraries' headers
        "--quiet",
        "--config-file=.clang-tidy",
        "-p",
        str(DATABASE),
        "--extra-arg=-DHWY_COMPILE_ONLY_STATIC",
        "--extra-arg=-Wno-deprecated-declarations",  # it flags libstdc++ 12's own; g++ reports those of din's code
        file,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> bool:
    commands = host_commands()
    DATABASE.mkdir(exist_ok=True)
    (DATABASE / "compile_commands.json").write_text(json.dumps(list(commands.values())))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        chosen = [file for file in commands if any(part in file for part in sys.argv[1:] or [""])]
        results = list(pool.map(is_clean, chosen))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return all(results)


if __name__ == "__main__":
    raise SystemExit(0 if main() else 1)
