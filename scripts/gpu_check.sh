#!/usr/bin/env bash
# Holds the CUDA back end to its results on a real GPU, and measures it. It runs from an archive, so the GPU's host
# needs no network and none of din's packages: only the CUDA toolkit, and Python with torch, numpy, scikit-learn and
# safetensors.
#
#   scripts/gpu_check.sh --pack [SAMPLES]   build build/gpu-check.tar.gz, with those rows or else synthetic ones
#   scripts/gpu_check.sh                    run that archive, packing it first if need be; writes gpu-report.txt
#   scripts/gpu_check.sh --rehearse         the same without a GPU: proves that the archive runs on what it carries
#
# An unpacked archive runs by its own ./gpu_check.sh. With OUT set, the report goes to that folder.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
report=$(realpath "${OUT:-.}")/gpu-report.txt
host_libraries='^(ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|cublas|cublasLt|cudnn.*|nccl)\.so)'

# Prints "NAME PATH" for each library that the files need and that the GPU's host cannot be expected to have.
own_libraries() { ldd "$@" | awk '$2 == "=>" {print $1, $3}' | grep -Ev "$host_libraries" | sort -u; }

pack() {
  local samples=${1:-} stage=build/gpu-check name path
  scripts/build.sh test
  [[ -e build/lib/libdin_cuda.so ]] || { echo "The archive needs the CUDA toolkit: put nvcc on the PATH." >&2; exit 1; }
  rm -rf $stage
  mkdir -p $stage/{bin,lib,tests,benchmarks,samples}
  cp build/bin/* $stage/bin
  cp build/lib/libdin_cuda.so $stage/lib
  cp build/tests/{din_tests,libdin_cuda_emulated.so} $stage/tests
  strip $stage/{bin,lib,tests}/*
  own_libraries build/bin/* build/lib/libdin_cuda.so build/tests/{din_tests,libdin_cuda_emulated.so} |
    while read -r name path; do cp -L "$path" "$stage/lib/$name"; done
  cp benchmarks/*.py $stage/benchmarks
  cp scripts/gpu_check.sh $stage
  if [[ -n $samples ]]; then
    cp "$samples"/{train,valid,test}.tsv $stage/samples
  else
    build/bin/din_synth --config synthetic.json --output $stage/samples \
      --set 'data.synthetic={"train_rows": 250000, "items": 200, "categories": 20, "mean_length": 9}'
  fi
  tar -C build -czf "$archive" gpu-check
  rm -rf $stage
  (($(stat -c %s "$archive") < 50 << 20)) || { echo "$archive is over 50 MiB: pack fewer samples." >&2; exit 1; }
  du -h "$archive"
}

# Runs one check under a time limit, and goes on after a failure so that the report is whole.
failures=0
check() {
  local title=$1 seconds=$2 began=$SECONDS verdict=passed
  shift 2
  echo "== $title"
  timeout "$seconds" "$@" 2>&1 | tail -n 40 || { verdict=FAILED; failures=$((failures + 1)); }
  echo "== $title: $verdict in $((SECONDS - began)) s"
}

run_checks() {
  local device=$1 backend=$2 model precision tool gpus count seconds=90
  if own_libraries bin/* lib/libdin_cuda.so tests/* | grep -vF " $here/"; then
    echo "FAILED: those libraries do not come from the archive"
    return 1
  fi
  [[ $device == cpu ]] && seconds=400 # the emulator is slow
  check "operations, training steps, repeatability, and NCCL on one GPU" $seconds tests/din_tests --gtest_brief=1 \
    --gtest_filter="*/$backend*-Ranks.*"
  if [[ $device == cpu ]]; then
    check "NCCL on several ranks" 60 tests/din_tests --gtest_brief=1 --gtest_filter='Ranks.Din*/Emulated'
    check "a short benchmark" 60 bin/din_bench --config amz_beauty_textbook.json --data samples --seconds 1
    return $((failures > 0))
  fi
  nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader
  gpus=$(nvidia-smi --list-gpus | wc -l)
  if ((gpus > 1)); then
    check "NCCL on up to four GPUs" 240 tests/din_tests --gtest_brief=1 --gtest_filter='Ranks.*/Gpu'
    for count in 1 "$gpus"; do
      check "Books-shaped rows on $count GPUs" 60 bin/din_train --config synthetic_books.json --gpus "$count" \
        --output "run-$count" --force --set train.batch_size=$((8192 * count))
    done
  fi
  for model in dnn din dien; do
    check "$model against PyTorch in float64" 35 python3 benchmarks/check.py bin samples --model $model --device cuda
  done
  for tool in memcheck racecheck synccheck; do
    check "compute-sanitizer $tool" 40 compute-sanitizer --tool $tool --error-exitcode 1 tests/din_tests \
      --gtest_brief=1 --gtest_filter='EveryOperation.Recomputes*/Gpu*:Keys*/Gpu*:Rows*/Gpu*:CudaTraining*/Gpu_dien_augru36'
  done
  for model in din dien; do
    check "$model beside PyTorch" 180 python3 benchmarks/race.py bin samples --model $model --device cuda --rounds 1 --epochs 4
  done
  check "din's GRU beside cuDNN's" 20 bin/din_gru_bench cuda
  for model in din dien; do
    for precision in fp32 tf32 bf16; do
      check "$model on Books-shaped rows at batch 8192 in $precision" 20 bin/din_bench --config synthetic_books.json \
        --device cuda --seconds 2 --set train.batch_size=8192 --set model.type=$model --set train.precision=$precision
    done
    check "$model's profile" 20 bin/din_bench --config synthetic_books.json --device cuda --seconds 2 --profile \
      --set train.batch_size=8192 --set model.type=$model
  done
  echo "$failures checks failed"
  return $((failures > 0))
}

case ${1:-} in
  '' | --pack | --rehearse) ;;
  *) sed -n '2,10s/^# \?//p' "$0"; [[ $1 == --help || $1 == -h ]] || exit 2; exit ;;
esac

if [[ -d $here/bin ]]; then # within an unpacked archive
  cd "$here"
  if [[ ${1:-} == --rehearse ]]; then run_checks cpu Emulated; else DIN_REQUIRE_GPU=1 run_checks cuda Gpu | tee "$report"; fi
  exit
fi

samples=${2:+$(realpath "$2")}
cd "$here/.."
archive=build/gpu-check.tar.gz
if [[ ${1:-} == --pack ]]; then pack "$samples"; exit; fi
[[ -e $archive ]] || pack
clean=$(mktemp -d)
trap 'rm -rf "$clean"' EXIT
tar -C "$clean" -xzf $archive
OUT=$(dirname "$report") "$clean/gpu-check/gpu_check.sh" "$@"
