# shellcheck shell=bash disable=SC2154,SC2034
# The stages of gpu_check.sh, which sources this file and runs them within the unpacked archive. There `device` is cuda,
# or cpu in a rehearsal, which runs the same commands on a few rows.

# Each line has a stage's name and its time limit in seconds. The most valuable come first.
stages="\
tests 540
whole-runs 540
benchmarks 540
accuracy 540
race 540
race-real 540
profile 540
sanitizers 540
cpu-scaling 540
several-gpus 540"

# Sets `books` to the flags for synthetic rows with Books' tables and that mean history, and `bench` to a command that
# times training on them.
use_books() {
  books=(--config synthetic_books.json --set "data.synthetic.mean_length=$1" --set data.synthetic.test_rows=0)
  local seconds=2
  if [[ $device == cpu ]]; then
    books+=(--set data.synthetic.train_rows=256)
    seconds=0.01
  fi
  bench=(bin/din_bench "${books[@]}" --no-scoring --seconds "$seconds")
}

# An illegal address spoils its process for every later test, so the tests share many processes.
check_tests() {
  local title=$1 seconds=$2 shards=$3 at_once=$4 filter=$5
  # shellcheck disable=SC2016
  check "$title" "$seconds" env GTEST_TOTAL_SHARDS="$shards" GTEST_FILTER="$filter" GTEST_BRIEF=1 \
    xargs -a <(seq 0 $((shards - 1))) -P "$at_once" -n 1 sh -c '
      GTEST_SHARD_INDEX=$1 tests/din_tests >"$0.$1.log" 2>&1 && exit
      echo "FAILED: $0.$1.log"; grep -m 3 -A 4 -E "Failure|FAILED|error" "$0.$1.log"; exit 1' "logs/shard-$stage"
  cat "logs/shard-$stage".*.log | awk '/^\[  PASSED  \]/ {passed += $4} END {print passed + 0, "tests passed"}'
}

stage_tests() {
  local model
  if [[ $device == cpu ]]; then
    # These have the bodies of the GPU's tests, so they need the same programs. The others only load the emulator.
    check_tests "the GPU's tests" 300 3 "$(nproc)" '*/Cpu*:Edges.*/Emulated:LinkOfOne.*/Emulated-Ranks.*:OverManyDays.*'
  else
    check_tests "the GPU's tests" 360 41 8 '*/Gpu*-Ranks.*'
  fi
  for model in dnn din dien; do
    check_on_gpu "$model against PyTorch in float64" 50 python3 benchmarks/check.py bin samples --model $model --device cuda
  done
}

stage_whole_runs() {
  local command=(python3 benchmarks/whole_runs.py bin --device "$device" --timeline lib/libdin_timeline.so --timelines logs)
  if [[ ! -d kuairand && $device == cpu ]]; then
    echo "== left out: the archive has no raw logs"
  elif [[ ! -d kuairand ]]; then
    fail "din_init's configs" "the archive has no raw logs; pack it again with DIN_KUAIRAND and DIN_BEAUTY"
  elif [[ $device == cpu ]]; then
    check "KuaiRand from the raw log" 300 "${command[@]}" --kuairand kuairand --set train.steps=1 --set report.importance_rows=0
  else
    check "KuaiRand from the raw log" 200 "${command[@]}" --kuairand kuairand
    check "Beauty from the raw log" 320 "${command[@]}" --beauty beauty
  fi
}

stage_benchmarks() {
  local precision mean model
  for precision in bf16 fp32 tf32; do
    for mean in 45 14; do
      use_books $mean
      for model in din dien; do
        check "$model, $precision, mean $mean, batch 8192" 40 "${bench[@]}" --device "$device" \
          --set model.type=$model --set train.precision=$precision --set train.batch_size=8192
      done
    done
  done
  use_books 45
  for model in din dien; do
    local flags=(--set "model.type=$model" --set train.precision=bf16)
    check "$model, bf16, mean 45, batch 1024" 40 "${bench[@]}" "${flags[@]}" --device "$device" --set train.batch_size=1024
    check_on_gpu "$model's timeline" 40 env CUDA_INJECTION64_PATH="$here/lib/libdin_timeline.so" \
      TIMELINE="logs/timeline-$model.txt" "${bench[@]}" "${flags[@]}" --device cuda --set train.batch_size=8192
    check "$model's host share" 40 "${bench[@]}" "${flags[@]}" --host-share --set train.batch_size=8192
    check "$model's operations" 40 "${bench[@]}" "${flags[@]}" --device "$device" --profile --set train.batch_size=8192
  done
  check_on_gpu "din's GRU beside cuDNN's" 40 bin/din_gru_bench cuda
}

stage_accuracy() {
  local command=(python3 benchmarks/accuracy.py bin samples --device "$device")
  if [[ $device == cpu ]]; then
    check "AUC beside the CPU's" 300 "${command[@]}" --set train.steps=1 --set data.train=valid.tsv --set data.valid=null
  elif [[ -e samples/synthetic ]]; then
    fail "AUC beside the CPU's" "the archive has no real rows; pack it again with SAMPLES"
  else
    check "AUC beside the CPU's" 520 "${command[@]}"
  fi
}

# Each of a model's four baselines gets 50 s, most of which the two that compile will need.
race_on() {
  local model
  for model in din dien; do
    check_on_gpu "$model beside PyTorch" 250 python3 benchmarks/race.py bin "$@" --model $model --device cuda \
      --precision bf16 --batch-size 1024 --threads "$(nproc)" --seconds 2 --rounds 2 --limit 50
  done
}

stage_race() {
  local rows=200000
  if [[ $device == cpu ]]; then rows=256; fi
  use_books 45
  rm -rf books
  check "writing the rows" 60 bin/din_synth "${books[@]}" --output books \
    --set data.synthetic.train_rows=$rows --set data.synthetic.test_rows=256
  race_on books --least-auc 0 # One pass over so few rows teaches tables of that size nothing.
}

stage_race_real() { race_on samples; }

stage_profile() {
  local model
  use_books 45
  for model in din dien; do
    check_on_gpu "$model's top kernels" 250 python3 benchmarks/top_kernels.py bin/din_bench "${books[@]}" --device cuda \
      --no-scoring --seconds 0.0001 --set model.type=$model --set train.precision=bf16 --set train.batch_size=8192
  done
}

# The filter spares cuBLAS and cuDNN the instrumentation: all of din's kernels have its namespace in their mangled names.
stage_sanitizers() {
  local tool tests='TensorCoreKernels.Match*/Gpu*:EveryOperation.Recomputes*/Gpu*:Keys*/Gpu*:Rows*/Gpu*'
  tests+=':Tf32Products*/Gpu*:JoinedLaunches*/Gpu*'
  tests+=':NegativesOnTheDevice*/Gpu*:CudaTraining*/Gpu_dien_augru36-*more_tiles*'
  for tool in memcheck synccheck racecheck; do
    check_on_gpu "compute-sanitizer $tool" 300 compute-sanitizer --tool $tool --kernel-name kns=3din --error-exitcode 1 \
      tests/din_tests --gtest_brief=1 --gtest_filter="$tests"
  done
}

stage_cpu_scaling() {
  local model doubled threads cores
  cores=$(nproc)
  use_books 14
  for model in din dien; do
    for ((doubled = 1; doubled < 2 * cores; doubled *= 2)); do
      threads=$((doubled < cores ? doubled : cores))
      check "$model on $threads threads, batch 1024" 40 "${bench[@]}" --device cpu --threads "$threads" \
        --set model.type=$model --set train.batch_size=1024
    done
  done
}

stage_several_gpus() {
  local gpus count
  if [[ $device == cpu ]]; then
    check_tests "NCCL on several ranks" 120 1 1 'Ranks.Din*/Emulated'
    return
  fi
  gpus=$(nvidia-smi --list-gpus | wc -l)
  if ((gpus < 2)); then
    echo "== left out: the host has one GPU"
    return
  fi
  check_tests "NCCL on up to four GPUs" 360 9 1 'Ranks.*/Gpu'
  use_books 45
  for count in 1 "$gpus"; do
    check "training on $count GPUs" 80 bin/din_train "${books[@]}" --gpus "$count" --output "run-$count" --force \
      --set train.precision=bf16 --set train.batch_size=$((8192 * count))
  done
}
