#!/usr/bin/env bash
# Installs what is missing, builds, trains and scores as the demo does, and runs the tests.
#
#   scripts/test.sh [--full | --sanitize] [CMAKE_OPTION...]
#
# --full adds all that is too slow for CI, from the runs at full size to the packages. docs/testing.md lists it.
# --sanitize runs the CPU's tests under AddressSanitizer and UBSan instead, and those of threads under ThreadSanitizer.
source "$(dirname "$0")/common.sh"

mode=${1:-}
case $mode in
  --help | -h) sed -n '2,7s/^# \?//p' scripts/test.sh; exit ;;
  --full | --sanitize) shift ;;
esac

# Against the wheel, as it is installed. The manual's commands run here too.
test_python() {
  install_missing curl redis-server
  scripts/wheel.sh "$@"
  [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
  local install=(build/venv/bin/pip install -q --disable-pip-version-check --no-compile)
  "${install[@]}" -r tests/python/requirements.txt
  "${install[@]}" --force-reinstall --no-deps dist/din-*.whl
  build/venv/bin/pytest -q -p no:cacheprovider tests/python tests/manual
}

# The stock clients pin other versions than the package's tests use, so they have an environment of their own.
test_server() {
  install_missing redis-server
  [[ -x build/clients/bin/pip ]] || python3 -m venv build/clients
  build/clients/bin/pip install -q --disable-pip-version-check --no-compile -r tests/server/requirements.txt
  build/clients/bin/pytest -q -p no:cacheprovider tests/server "$@"
}

# On synthetic rows, so that it needs no outside data. PyTorch is large, and has an environment of its own.
check_against_pytorch() {
  [[ -x build/torch/bin/pip ]] || python3 -m venv build/torch
  build/torch/bin/pip install -q --disable-pip-version-check --no-compile numpy safetensors scikit-learn torch
  rm -rf build/check
  build/bin/din_synth --config synthetic.json --output build/check
  local check=(build/torch/bin/python benchmarks/check.py build/bin build/check)
  "${check[@]}" --model din
  "${check[@]}" --model dien
  "${check[@]}" --model dnn --positions --set '{"cross": {}, "experts": {}}'
  "${check[@]}" --model din --tasks --positions --set '{"cross": {"rank": 8}, "experts": {"own": 1, "widths": [32]}}'
  "${check[@]}" --model dien --tasks --positions --set '{"experts": {"shared": 3, "widths": [32]}}'
}

# test_under_thread_sanitizer SERVER_TESTS CMAKE_OPTION...
test_under_thread_sanitizer() {
  scripts/build.sh threads "${@:2}"
  # ThreadSanitizer needs the addresses that some kernels hand out at random.
  setarch "$(uname -m)" --addr-no-randomize build/threads/tests/din_library_tests --gtest_brief=1
  [[ -x build/bin/din_train ]] || scripts/build.sh test "${@:2}"
  DIN_SANITIZED_BUILD=$PWD/build/threads test_server -k "$1"
}

if [[ $mode == --sanitize ]]; then
  scripts/build.sh sanitize "$@"
  ctest --preset sanitize --parallel "$(nproc)"
  # These have requests, posts, reloads or replicas side by side.
  test_under_thread_sanitizer 'test_operating or side_by_side or every_kind_of_post or stream_is_away' "$@"
  exit
fi

scripts/build.sh test "$@"
rm -rf build/demo
train_and_score build/demo
if [[ $mode != --full ]]; then
  ctest --preset test --parallel "$(nproc)"
  test_python "$@"
  test_server
  exit
fi

DIN_FULL_TESTS=1 ctest --preset full --parallel "$(nproc)"
test_python "$@"
DIN_FULL_TESTS=1 test_server
check_against_pytorch
cmake --preset dev "$@" >/dev/null
python3 scripts/compile_alone.py
scripts/build.sh sanitize "$@" -DDIN_EVERY_INSTRUCTION_SET=ON
cmake --build build/sanitize --target din_serve tests/emulator/all
ctest --preset sanitize-full --parallel "$(nproc)"
test_under_thread_sanitizer 'not kserve and not replaying and not wrong_flags' "$@"
DIN_SANITIZED_BUILD=$PWD/build/sanitize test_server -k 'not replaying'
scripts/versions_check.sh
python3 scripts/plant_faults.py
scripts/package_check.sh "$@"
echo "The full tests pass."
