#!/usr/bin/env bash
# Installs what is missing and builds the programs into build/bin/.
#
#   scripts/build.sh [release|cpu|test|dev|sanitize|threads|packages] [CMAKE_OPTION...]
#
# The presets are in CMakePresets.json. The default, release, adds the CUDA back end wherever there is a toolkit.
# `packages` only installs what is missing, which is all that `pip install .` needs first.
source "$(dirname "$0")/common.sh"

arrow_version=27.0.0
preset=release
if [[ ${1:-} == --help || ${1:-} == -h ]]; then sed -n '2,7s/^# \?//p' scripts/build.sh; exit; fi
if [[ $# -gt 0 && $1 != -* ]]; then preset=$1; shift; fi

packages=(g++ ccache cmake ninja-build pkg-config python3-pip libabsl-dev libboost-dev libcli11-dev libcsv-dev libfmt-dev
  libhiredis-dev libhwy-dev libjs-chart.js libonnx-dev libopenmpi-dev libprotobuf-dev librandom123-dev libsimdjson-dev libspdlog-dev
  libsqlite3-dev libxxhash-dev libzstd-dev nlohmann-json3-dev openmpi-bin prometheus-cpp-dev zlib1g-dev)
if [[ $preset =~ ^(test|dev|sanitize|threads)$ ]]; then
  packages+=(file iproute2 jq libboost-context-dev libgmock-dev libgtest-dev procps python3-dev python3-venv
    strace zstd)
fi
if [[ $preset == packages ]]; then install_missing "${packages[@]}" python3-dev; exit; fi
install_missing "${packages[@]}"

# Debian has no Arrow. Its makers' wheel holds the C++ headers and libraries; the programs use none of its Python.
if [[ ! -d build/arrow/pyarrow-$arrow_version.dist-info ]]; then
  echo "Fetching Apache Arrow $arrow_version into build/arrow, for Parquet" >&2
  rm -rf build/arrow
  python3 -m pip install -q --disable-pip-version-check --no-deps --no-compile --only-binary :all: --target build/arrow \
    "pyarrow==$arrow_version" || echo "Arrow could not be fetched, so this build will not read Parquet." >&2
fi

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
if [[ $preset == sanitize ]]; then # it links the tests' own code from the plain build
  cmake --preset test >/dev/null
  cmake --build --preset test --parallel "$jobs" --target din_test_code
fi
cmake --preset "$preset" "$@"
cmake --build --preset "$preset" --parallel "$jobs"
