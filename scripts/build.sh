#!/usr/bin/env bash
# Installs what is missing and builds the programs into build/bin/.
#
#   scripts/build.sh [release|cpu|test|sanitize] [CMAKE_OPTION...]
#
# The presets are in CMakePresets.json. The default, release, adds the CUDA back end wherever there is a toolkit.
source "$(dirname "$0")/common.sh"

preset=release
if [[ ${1:-} == --help || ${1:-} == -h ]]; then sed -n '2,6s/^# \?//p' scripts/build.sh; exit; fi
if [[ $# -gt 0 && $1 != -* ]]; then preset=$1; shift; fi

packages=(g++ cmake ninja-build pkg-config libarchive-dev libcli11-dev libfmt-dev libhwy-dev librandom123-dev
  libsimdjson-dev libspdlog-dev libxxhash-dev nlohmann-json3-dev)
if [[ $preset == test || $preset == sanitize ]]; then
  packages+=(libboost-context-dev libgmock-dev libgtest-dev python3 zstd)
fi
install_missing "${packages[@]}"

cmake --preset "$preset" "$@"
cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
