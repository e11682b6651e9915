#!/usr/bin/env bash
# Runs the tests that depend on an outside library with the oldest and the newest version that din claims.
# Run scripts/test.sh first. Open MPI 5 comes from conda-forge, so that part needs micromamba on the PATH.
source "$(dirname "$0")/common.sh"

# test_with NAME PYTEST_ARGUMENT... -- PACKAGE...
test_with() {
  local venv=build/versions/$1 arguments=()
  shift
  while [[ $1 != -- ]]; do arguments+=("$1"); shift; done
  shift
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install -q --disable-pip-version-check --no-compile --upgrade "$@"
  "$venv/bin/pip" list --disable-pip-version-check --format freeze | grep -iE '^(numpy|pyarrow|xgboost|lightgbm|scikit-learn)' | xargs
  "$venv/bin/pip" install -q --disable-pip-version-check --force-reinstall --no-deps dist/din-*.whl
  "$venv/bin/pytest" -q -p no:cacheprovider "${arguments[@]}"
}

test_with oldest tests/python/test_{estimators,scoring,training,libraries}.py -- numpy==1.23.5 pyarrow==15.0.0 xgboost-cpu==2.1.1 \
  lightgbm==4.0.0 scikit-learn==1.4.0 'pandas<2.2' onnxruntime polars pytest tensorboard tqdm
test_with newest tests/python -- -r tests/python/requirements.txt

if ! command -v micromamba >/dev/null; then
  echo "Open MPI 5 is not tested: micromamba is not on the PATH." >&2
  exit
fi
mpi=$PWD/build/versions/openmpi
[[ -x $mpi/bin/mpirun ]] || micromamba create -q -y -p "$mpi" -c conda-forge 'openmpi=5'
"$mpi/bin/mpirun" --version | head -n 1
# Both versions have one binary interface, so the same module runs on the other's library.
mkdir -p "$mpi/first"
printf '#!/bin/sh\nLD_PRELOAD=%q exec %q "$@"\n' "$mpi/lib/libmpi.so.40" "$mpi/bin/mpirun" >"$mpi/first/mpirun"
chmod +x "$mpi/first/mpirun"
PATH=$mpi/first:$PATH build/tests/din_tests --gtest_brief=1 --gtest_filter='Ranks.Din*/Mpi:*.MpirunPassesOn*'
