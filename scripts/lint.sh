#!/usr/bin/env bash
# Checks the format and style of all C++, CUDA, Python and shell code. Run scripts/build.sh test first.
# clang-tidy sees the CUDA kernels as the emulator compiles them.
source "$(dirname "$0")/common.sh"

install_missing clang-format-14 clang-tidy-22 libclang-rt-22-dev python3-venv shellcheck
[[ -x build/lint/bin/mypy ]] || { python3 -m venv build/lint && build/lint/bin/pip install -q ruff==0.14.0 mypy==1.18.2 numpy==2.2.6; }

find benchmarks examples include python src tools tests -regex '.*\.\(h\|c\|cc\|cu\|cuh\)' -exec clang-format-14 --dry-run --Werror {} +
shellcheck -x -P scripts scripts/*.sh examples/*.sh .ci/run
build/lint/bin/ruff check --quiet .
build/lint/bin/ruff format --quiet --check .
build/lint/bin/mypy
python3 scripts/tidy.py
