#!/usr/bin/env bash
# One night: prepares a day, trains on from the serving model, compares the two, promotes the new one, and scores.
#
#   examples/nightly.sh FOLDER DAY PAIRS DIN_PREPARE_FLAG...
#   examples/nightly.sh shop 2024-03-05 pairs.csv --events log/ --items items.csv --label click
#
# FOLDER/current links to the serving run. FOLDER/DAY/scores.csv gets a score for each user and item in PAIRS.
# The day's last hours, from $VALID_FROM and $TEST_FROM in UTC, are held out, and the next night trains on them.
# $TRAIN_FLAGS go to din_train. Status 3 says that the old model stays, and has scored. It needs jq.
set -euo pipefail
PATH=$PATH:$(dirname "$0")/../build/bin
[[ $# -ge 5 ]] || { sed -n '2,9s/^# \?//p' "$0" >&2; exit 2; }

folder=$1 day=$(date -u -d "$2" +%F) pairs=$3
shift 3
log=("$@")
read -ra train_flags <<<"${TRAIN_FLAGS:-}"
night=$folder/$day current=$folder/current
day_after() { date -u -d "$1 + 1 day" +%F; }
valid_from="$day ${VALID_FROM:-20:00}"
mkdir -p "$night"
exec 9>"$folder/lock"
flock --nonblock 9 || { echo "error: another night is running in $folder." >&2; exit 1; }

prepare_day() {
  din_prepare "${log[@]}" "$@" --since "$day" --as-of "$(day_after "$day")" --output "$night/rows" --force \
    --split time --valid-from "$valid_from" --test-from "$day ${TEST_FROM:-22:00}"
  echo "$valid_from" >"$night/held-out-from"
}

train() { din_train --config "$night/rows/config.json" --output "$night/run" --force "${train_flags[@]}" "$@"; }

# A rename, so that a service which reloads finds one whole model or the other.
promote() { ln -sfn "$day/run" "$folder/next" && mv -T "$folder/next" "$current" && echo "promoted $day"; }

# Labels that are spoiled all day also spoil the comparison, which a model that has learned them would win.
# They show in the serving model, which must keep $LEAST_LIFT of the AUC above 0.5 that it had on its own night.
labels_look_sound() {
  jq -es --argjson share "${LEAST_LIFT:-0.5}" '.[0].auc != null and .[0].auc - 0.5 >= $share * (.[1].test.auc - 0.5)' \
    "$night/serving.json" "$current/metrics.json" >/dev/null
}

# The training rows are tonight's, and those that the serving model's night held out. Rejected days stay out.
train_from() {
  local end
  end=$(day_after "$1")
  din_prepare "${log[@]}" --recipe "$current" --since "$(<"$folder/$1/held-out-from")" --as-of "$end" \
    --split time --valid-from "$end" --test-from "$end" --output "$night/earlier" --force
  cat "$night/earlier/train.jsonl" >>"$night/rows/train.jsonl"
  rm -r "$night/earlier"
  train --set "train.warm_start=$current"
}

status=0
serving=$(dirname "$(readlink "$current" || true)")
if [[ $serving == . ]]; then
  prepare_day
  train
  promote
elif [[ $day < $serving ]]; then
  echo "error: the serving model is from $serving, which is later than $day." >&2
  exit 2
elif [[ $day > $serving ]]; then
  prepare_day --recipe "$current"
  din_score --model "$current" --input "$night/rows/test.jsonl" --output /dev/null --metrics "$night/serving.json"
  if labels_look_sound; then
    train_from "$serving"
    din_compare "$current" "$night/run" --input "$night/rows/test.jsonl" --strict |
      tee "$night/comparison.txt" || status=$?
  else
    echo "The serving model does far worse on $day than on $serving. Check the labels, or lower LEAST_LIFT." >&2
    status=3
  fi
  case $status in
    0) promote ;;
    3) echo "kept $serving" ;;
    *) exit $status ;;
  esac
fi

din_prepare "${log[@]}" --recipe "$current" --score "$pairs" --as-of "$(day_after "$day")" --output "$night/pairs" --force
din_score --model "$current" --input "$night/pairs/score.jsonl" --output "$night/scores.csv"
exit $status
