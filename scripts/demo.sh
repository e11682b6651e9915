#!/usr/bin/env bash
# Installs what is missing, builds, trains DIN on an invented log and scores. Everything stays in demo/, and a second
# run trains on whatever you have changed there.
source "$(dirname "$0")/common.sh"

if nvidia-smi -L >/dev/null 2>&1; then scripts/build.sh release; else scripts/build.sh cpu; fi
train_and_score demo

cat <<'TEXT'

The demo left these for you to edit. Run scripts/demo.sh again to train on your changes.
  demo/log.json                  the config
  demo/{events,items}.csv        the log and its catalogue
  demo/scores.csv                the scores of the last day's events
  demo/run/                      the model and its metrics
TEXT
