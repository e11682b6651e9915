#!/usr/bin/env bash
# Runs libFuzzer on din's own parsers, under AddressSanitizer and UBSan.
#
#   scripts/fuzz.sh [SECONDS [PARSER...]]
#
# Each runs for 600 seconds by default. Corpora, logs and any input that fails stay in build/fuzz/.
source "$(dirname "$0")/common.sh"

if [[ ${1:-} == --help || ${1:-} == -h ]]; then sed -n '2,6s/^# \?//p' scripts/fuzz.sh; exit; fi
seconds=${1:-600}
parsers=("${@:2}")
[[ ${#parsers[@]} -gt 0 ]] || parsers=(dien csv jsonl cell time ids rank infer)

install_missing clang-22 libclang-rt-22-dev
scripts/build.sh fuzz
for parser in "${parsers[@]}"; do
  corpus=build/fuzz/corpus/$parser
  mkdir -p "$corpus"
  DIN_PARSER=$parser DIN_CORPUS=$corpus build/fuzz/bin/din_fuzz -max_total_time="$seconds" -timeout=10 \
    -artifact_prefix="$corpus-" "$corpus" 2>"$corpus.log" || { tail -n 60 "$corpus.log"; exit 1; }
  echo "$parser: $(tail -n 1 "$corpus.log")"
done
