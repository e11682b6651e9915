#!/usr/bin/env bash
# Prepares Amazon reviews as the DIN paper does: every review is a click, and each user's last is for the test.
#
#   examples/amazon.sh REVIEWS META OUTPUT [DIN_PREPARE_FLAG...]
#
# The files are those of 2014 from https://cseweb.ucsd.edu/~jmcauley/datasets/amazon/links.html, plain or gzipped, such
# as reviews_Books_5.json.gz and meta_Books.json.gz.
set -euo pipefail
PATH=$PATH:$(dirname "$0")/../build/bin
[[ $# -ge 3 ]] || { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
# The META of 2014 holds Python literals, and that of 2018 JSON. An item's category is the last of its first path.
gzip -cdf "$2" | python3 -c '
import ast, json, sys
for line in filter(str.strip, sys.stdin):
    item = json.loads(line) if line.startswith("{\"") else ast.literal_eval(line)
    path = item.get("category") or (item.get("categories") or [[]])[0]
    print(json.dumps({"asin": item["asin"], "category": path[-1] if path else None}))
' >"$folder/items.jsonl"
din_prepare --events "$1" --items "$folder/items.jsonl" --output "$3" \
  --user reviewerID --item asin --time unixReviewTime "${@:4}"
