#!/usr/bin/env bash
# Writes events.csv and items.csv: two weeks of invented impressions, to try din without data.
#
#   examples/invent_log.sh FOLDER [EVENTS]
#
# Items differ in how well they are liked, and each user prefers one category.
set -euo pipefail
[[ $# -ge 1 ]] || { sed -n '2,6s/^# \?//p' "$0" >&2; exit 2; }
mkdir -p "$1"
cd "$1"
awk -v events="${2:-60000}" 'BEGIN {
  srand(1)
  users = int(events / 40) + 1; items = int(events / 100) + 1
  print "item,category" >"items.csv"
  for (item = 0; item < items; ++item) { appeal[item] = rand(); printf "i%d,c%d\n", item, item % 8 >"items.csv" }
  print "user,item,time,click,like" >"events.csv"
  for (event = 0; event < events; ++event) {
    user = int(users * rand()); item = int(items * rand() ^ 2)
    click = rand() < 0.05 + 0.4 * appeal[item] ^ 2 + 0.45 * (item % 8 == user % 8)
    like = click && rand() < 0.5 * appeal[item]
    printf "u%d,i%d,%d,%d,%d\n", user, item, 1709251200 + event * 14 * 86400 / events, click, like >"events.csv"
  }
}'
