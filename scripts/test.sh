#!/usr/bin/env bash
# Installs what is missing, builds, trains and scores as the demo does, and runs the tests.
#
#   scripts/test.sh [--full | --sanitize] [CMAKE_OPTION...]
#
# --full adds every combination of model and optimizer, and checks that the tests notice faults planted in the CUDA
# kernels. --sanitize runs the tests under AddressSanitizer and UBSan instead.
source "$(dirname "$0")/common.sh"

mode=${1:-}
case $mode in
  --help | -h) sed -n '2,7s/^# \?//p' scripts/test.sh; exit ;;
  --full | --sanitize) shift ;;
esac

if [[ $mode == --sanitize ]]; then
  scripts/build.sh sanitize "$@"
  ctest --preset sanitize --parallel "$(nproc)"
  exit
fi

scripts/build.sh test "$@"
rm -rf build/demo
train_and_score build/demo
ctest --preset test --parallel "$(nproc)"
if [[ $mode == --full ]]; then
  DIN_FULL_TESTS=1 build/tests/din_tests --gtest_brief=1 --gtest_filter='CudaTraining*'
  python3 scripts/plant_faults.py
fi
