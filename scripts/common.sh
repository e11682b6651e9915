# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Lists the Debian packages among its arguments that are missing, and installs them.
install_missing() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. din needs the equivalents of: $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing the missing packages: ${missing[*]}" >&2
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "There is no sudo. Install them as root, and run this again." >&2; exit 1; }
    sudo=(sudo)
  fi
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Trains on the rows in a folder and scores its test rows. A new folder first gets synthetic rows and a config.
train_and_score() {
  local folder=$1
  [[ -e $folder/events.csv ]] || examples/invent_log.sh "$folder"
  local log=(--events "$folder/events.csv" --items "$folder/items.csv")
  [[ -e $folder/log.json ]] || build/bin/din_init "${log[@]}" --label click --label like --output "$folder/log.json"
  build/bin/din_train --config "$folder/log.json" --output "$folder/run" --force
  build/bin/din_score --model "$folder/run" "${log[@]}" --since 2024-03-14 --keep user,item --output "$folder/scores.csv"
}
