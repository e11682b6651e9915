#!/usr/bin/env bash
# Prepares MovieLens as the DIN paper does: a rating of 4 or more is a click, and users are split between the sets.
#
#   examples/movielens.sh FOLDER OUTPUT [DIN_PREPARE_FLAG...]
#
# FOLDER is an unpacked set from https://grouplens.org/datasets/movielens/, with ratings.csv and movies.csv or with
# ratings.dat and movies.dat.
set -euo pipefail
PATH=$PATH:$(dirname "$0")/../build/bin
[[ $# -ge 2 ]] || { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }

folder=$1
if [[ -e $folder/ratings.dat ]]; then
  [[ ! -e $folder/users.dat ]] || echo "users.dat is left out, as in the paper. docs/reference/prepared-rows.md shows how to read it." >&2
  folder=$(mktemp -d)
  trap 'rm -r "$folder"' EXIT
  # Titles are left behind, and with them the only text that is not ASCII.
  { echo userId,movieId,rating,timestamp; sed 's/::/,/g' "$1/ratings.dat"; } >"$folder/ratings.csv"
  { echo movieId,genres; LC_ALL=C sed 's/::.*::/,/' "$1/movies.dat"; } >"$folder/movies.csv"
fi
din_prepare --events "$folder/ratings.csv" --items "$folder/movies.csv" --output "$2" \
  --user userId --item movieId --time timestamp --rating rating --split user "${@:3}"
