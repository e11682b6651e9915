#!/usr/bin/env bash
# Holds the CUDA back end to its results on a real GPU, and measures it. It runs from an archive, so the GPU's host
# needs no network and none of din's packages: only the CUDA toolkit, and Python with torch, numpy, scikit-learn and
# safetensors.
#
#   scripts/gpu_check.sh --pack [SAMPLES]        build build/gpu-check.tar.gz, with those rows or else Beauty's
#   scripts/gpu_check.sh --stages                list each stage and its limit in seconds; docs/testing.md describes them
#   scripts/gpu_check.sh [STAGE...]              run those stages or all, packing the archive first if there is none
#   scripts/gpu_check.sh --rehearse [STAGE...]   the same without a GPU: proves that the archive runs on what it carries
#
# A run writes gpu-report.txt, and the whole logs as gpu-logs.tar.gz. With OUT set, they go to that folder.
# An unpacked archive runs by its own ./gpu_check.sh.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
results=$(realpath "${OUT:-.}")
host_libraries='^(ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|cublas|cublasLt|cudnn.*|cupti|nccl)\.so)'
source "$here/gpu_stages.sh"

# Prints "NAME PATH" for each library that the files need and that the GPU's host cannot be expected to have.
own_libraries() { ldd "$@" | awk '$2 == "=>" {print $1, $3}' | grep -Ev "$host_libraries" | sort -u; }

pack() {
  local samples=$1 folder=build/gpu-check beauty=${DIN_BEAUTY:-../shared/data/amazon-beauty} name path
  local kuairand=${DIN_KUAIRAND:-../shared/data/kuairand}
  scripts/build.sh test
  [[ -e build/lib/libdin_cuda.so ]] || { echo "The archive needs the CUDA toolkit: put nvcc on the PATH." >&2; exit 1; }
  rm -rf $folder
  mkdir -p $folder/{bin,lib,tests,benchmarks,samples}
  local programs=(build/bin/din_{init,train,score,bench,synth,prepare,compare,gru_bench})
  cp "${programs[@]}" $folder/bin
  cp build/lib/libdin_cuda.so build/benchmarks/libdin_timeline.so $folder/lib
  cp build/tests/{din_tests,libdin_cuda_emulated.so} $folder/tests
  strip $folder/{bin,lib,tests}/*
  own_libraries "${programs[@]}" build/lib/libdin_cuda.so build/tests/{din_tests,libdin_cuda_emulated.so} |
    while read -r name path; do cp -L "$path" "$folder/lib/$name"; done
  cp benchmarks/*.py $folder/benchmarks
  cp scripts/gpu_{check,stages}.sh $folder
  if [[ -n $samples ]]; then
    cp "$samples"/{train,valid,test}.tsv $folder/samples
  elif [[ -d $beauty ]]; then
    python3 benchmarks/make_samples.py "$beauty" $folder/samples
  else
    echo "The archive gets synthetic rows, on which the stage accuracy refuses to run. Give SAMPLES or DIN_BEAUTY." >&2
    build/bin/din_synth --config synthetic.json --output $folder/samples \
      --set 'data.synthetic={"train_rows": 250000, "items": 200, "categories": 20, "mean_length": 9}'
    touch $folder/samples/synthetic
  fi
  if [[ -d $beauty && -d $kuairand ]]; then
    cp -rL --no-preserve=mode "$beauty" $folder/beauty
    cp -rL --no-preserve=mode "$kuairand" $folder/kuairand
  else
    echo "The archive gets no raw logs, so the stage whole-runs refuses to run. Give DIN_BEAUTY and DIN_KUAIRAND." >&2
  fi
  tar -C build -czf "$archive" gpu-check
  rm -rf $folder
  (($(stat -c %s "$archive") < 50 << 20)) || { echo "$archive is over 50 MiB: pack fewer samples." >&2; exit 1; }
  du -h "$archive"
}

# Leaves on the PATH only what every host has, so that a rehearsal fails if the check needs more.
use_bare_path() {
  local tool
  mkdir -p bare
  for tool in awk bash cat cmp cp cut env grep gzip head ldd ln ls mkdir mv nproc rm sed seq sh sort tail tar tee \
    timeout wc xargs; do
    ln -sf "$(command -v $tool)" bare/
  done
  ln -sf "$(python3 -c 'import sys; print(sys.executable)')" bare/python3 # The one on the PATH may be a wrapper.
  export PATH=$here/bare
}

# A host may have cuBLAS, cuDNN and NCCL only as the wheels that PyTorch brings.
find_libraries() {
  local wheels folder
  wheels=$(python3 -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null) || true
  while read -r folder; do
    [[ -n $folder ]] || continue
    for folder in "$folder"/*/lib; do export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder; done
  done <<<"$wheels"
  if ldd bin/* lib/libdin_{cuda,timeline}.so tests/* 2>&1 | sort -u | grep 'not found'; then
    echo "FAILED: the host lacks those libraries. Put their folders on LD_LIBRARY_PATH."
    return 1
  fi
  if own_libraries bin/* lib/libdin_cuda.so tests/* | grep -vF " $here/"; then
    echo "FAILED: those libraries do not come from the archive"
    return 1
  fi
}

# check TITLE SECONDS COMMAND... runs the command until its own limit or the stage's, whichever comes first. The report
# gets the end of its log, and after a failure the first errors too. The stage goes on, so that the report is whole.
check() {
  local title=$1 seconds=$2 began=$SECONDS left=$((deadline - SECONDS)) log status=0
  shift 2
  log=logs/$stage-${title//[^[:alnum:]]/_}.log
  if ((left <= 0)); then
    fail "$title" "the stage has no time left"
    return
  fi
  timeout -k 3 $((seconds < left ? seconds : left)) "$@" </dev/null >"$log" 2>&1 || status=$?
  ((status == 0)) || grep -m 5 -A 3 -iE 'error|fail' "$log" | cut -c -200 || true
  grep -vE "$chatter" "$log" | tail -n 45 | cut -c -200 || true
  if ((status == 0)); then
    echo "== $title: passed in $((SECONDS - began)) s"
  else
    fail "$title" "status $status after $((SECONDS - began)) s; see $log"
  fi
}
chatter='^(rows from|parsing the|read [0-9]+|generated|table |step [0-9]+ of|kernels:|device:|==PROF==|$)'

fail() {
  echo "== $1: FAILED: $2"
  failures=$((failures + 1))
}

# A rehearsal passes over a check that cannot run without a GPU or PyTorch.
check_on_gpu() { if [[ $device == cuda ]]; then check "$@"; else echo "== $1: left out of a rehearsal"; fi; }

run_stages() {
  local stage limit deadline failures=0
  find_libraries || return 1
  if [[ $device == cuda ]]; then nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader; fi
  for stage in "$@"; do
    echo "==== $stage"
    limit=$(awk -v name="$stage" '$1 == name {print $2}' <<<"$stages")
    deadline=$((SECONDS + limit - 20)) # The rest is for unpacking, and for packing the logs.
    "stage_${stage//-/_}"
  done
  echo "$failures checks failed"
  return $((failures > 0))
}

given=("$@")
device=cuda
case ${1:-} in
  --help | -h) sed -n '2,12s/^# \?//p' "$0"; exit ;;
  --stages) echo "$stages"; exit ;;
  --rehearse) device=cpu; shift ;;
  --pack) samples=${2:+$(realpath "$2")}; set -- ;;
esac
mapfile -t stage_names < <(cut -d ' ' -f 1 <<<"$stages")
for name in "$@"; do
  [[ " ${stage_names[*]} " == *" $name "* ]] || { printf 'There is no stage "%s". The stages are:\n%s\n' "$name" "$stages" >&2; exit 2; }
done
(($#)) || set -- "${stage_names[@]}"

if [[ -d $here/bin ]]; then # This is an unpacked archive.
  cd "$here"
  rm -rf logs
  mkdir logs
  if [[ $device == cpu ]]; then
    results=$here # A rehearsal must not replace a real report.
    use_bare_path
  else
    export DIN_REQUIRE_GPU=1
  fi
  trap 'tar -czf "$results/gpu-logs.tar.gz" logs' EXIT
  run_stages "$@" | tee "$results/gpu-report.txt"
  exit
fi

cd "$here/.."
archive=build/gpu-check.tar.gz
if [[ ${given[0]:-} == --pack ]]; then pack "$samples"; exit; fi
[[ -e $archive ]] || pack ""
clean=$(mktemp -d)
trap 'rm -rf "$clean"' EXIT
tar -C "$clean" -xzf $archive
OUT=$results "$clean/gpu-check/gpu_check.sh" "${given[@]}"
