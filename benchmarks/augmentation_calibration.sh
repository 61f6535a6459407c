#!/usr/bin/env bash
# The augmentation-calibration recipe at a size for two CPU cores. Usage: augmentation_calibration.sh DIR
set -euo pipefail
tweets=$(realpath "$(dirname "$0")/data/sentiment/tweeteval")

[[ -e $1/augmentation-calibration.yaml ]] || shiftsweep init augmentation-calibration "$1/augmentation-calibration.yaml"
shiftsweep run "$1/augmentation-calibration.yaml" \
  --set model=sentence-transformers/all-MiniLM-L6-v2 \
  --set "domains.tweets={train: $tweets/train.csv, test: $tweets/test.csv}" \
  --set params.learning_rate=1e-4
