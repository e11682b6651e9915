#!/usr/bin/env bash
# One night: trains on from the serving model, compares the two, promotes the new one, and scores.
#
#   examples/nightly.sh FOLDER DAY PAIRS DIN_INIT_FLAG...
#   examples/nightly.sh shop 2024-03-05 pairs.csv --events log/ --items items.csv --label click
#
# FOLDER/current links to the serving run. FOLDER/DAY/scores.csv gets a score for each user and item in PAIRS.
# The first night writes FOLDER/config.json, and trains on the whole log so far.
# The day's last hours, from $VALID_FROM and $TEST_FROM in UTC, are held out, and the next night trains on them.
# A din_serve --model FOLDER/current follows the link by itself. $RELOAD, such as "systemctl reload din-serve", runs
# last, so that it also reads the grown log after a night that keeps the model.
# $TRAIN_FLAGS go to din_train. Status 3 says that the old model stays, and has scored. It needs jq.
set -euo pipefail
PATH=$PATH:$(dirname "$0")/../build/bin
[[ $# -ge 5 ]] || { sed -n '2,12s/^# \?//p' "$0" >&2; exit 2; }

folder=$1 day=$(date -u -d "$2" +%F) pairs=$3
shift 3
read -ra train_flags <<<"${TRAIN_FLAGS:-}"
night=$folder/$day current=$folder/current config=$folder/config.json
day_after() { date -u -d "$1 + 1 day" +%F; }
valid_from="$day ${VALID_FROM:-20:00}" test_from="$day ${TEST_FROM:-22:00}" end=$(day_after "$day")
mkdir -p "$night"
exec 9>"$folder/lock"
flock --nonblock 9 || { echo "error: another night is running in $folder." >&2; exit 1; }

# Scoring needs only the files. The model knows how to read them.
log=(--as-of "$end")
flags=("$@")
for at in "${!flags[@]}"; do
  case ${flags[at]} in
    --events | --items | --item-vectors | --users | --earlier) log+=("${flags[@]:at:2}") ;;
    --events=* | --items=* | --item-vectors=* | --users=* | --earlier=*) log+=("${flags[at]}") ;;
  esac
done

train() {
  din_train --config "$config" --output "$night/run" --force "${train_flags[@]}" "$@" \
    --set "data.valid_from=$valid_from" --set "data.test_from=$test_from" --set "data.as_of=$end"
}

# A rename, so that a service which reloads finds one whole model or the other.
promote() { ln -sfn "$day/run" "$folder/next" && mv -T "$folder/next" "$current" && echo "promoted $day"; }

# Labels that are spoiled all day also spoil the comparison, which a model that has learned them would win.
# They show in the serving model, which must keep $LEAST_LIFT of the AUC above 0.5 that it had on its own night. Its
# counters may follow the spoiled labels and keep the AUC, so its log loss must also stay within $MOST_LOSS times.
labels_look_sound() {
  din_score --model "$current" "${log[@]}" --since "$test_from" --output /dev/null --metrics "$night/serving.json" || exit
  jq -es --argjson share "${LEAST_LIFT:-0.5}" --argjson times "${MOST_LOSS:-1.5}" \
    '.[0].auc != null and .[0].auc - 0.5 >= $share * (.[1].test.auc - 0.5) and .[0].logloss <= $times * .[1].test.logloss' \
    "$night/serving.json" "$current/metrics.json" >/dev/null
}

status=0
serving=$(dirname "$(readlink "$current" || true)")
if [[ $serving != . && $day < $serving ]]; then
  echo "error: the serving model is from $serving, which is later than $day." >&2
  exit 2
elif [[ $serving == . ]] || ! jq -e .data.events "$current/model/config.json" >/dev/null; then
  [[ $serving == . ]] || echo "The serving model was trained on prepared rows, so a new one starts from the log." >&2
  din_init "$@" --split time --valid-from "$valid_from" --test-from "$test_from" --as-of "$end" --output "$config" --force
  train
  promote
elif [[ $day > $serving ]]; then
  # The rows are tonight's and, unless a day was rejected in between, those that the serving model's night held out.
  since=$day
  if [[ $(day_after "$serving") == "$day" ]]; then since=$(jq -r .data.valid_from "$current/model/config.json"); fi
  if labels_look_sound; then
    train --set "train.warm_start=$current" --set "data.since=$since"
    din_compare "$current" "$night/run" "${log[@]}" --since "$test_from" --strict | tee "$night/comparison.txt" || status=$?
  else
    echo "The serving model does far worse on $day than on $serving. Check the labels, or set LEAST_LIFT and MOST_LOSS." >&2
    status=3
  fi
  case $status in
    0) promote ;;
    3) echo "kept $serving" ;;
    *) exit $status ;;
  esac
fi

din_score --model "$current" "${log[@]}" --pairs "$pairs" --output "$night/scores.csv"
[[ -z ${RELOAD:-} ]] || bash -c "$RELOAD"
exit $status
