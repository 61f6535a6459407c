#!/usr/bin/env bash
# The adversarial-qa recipe at a size for two CPU cores. Usage: adversarial_qa.sh DIR
set -euo pipefail
qa=$(realpath "$(dirname "$0")/data/qa")
sample() { echo "{train: {path: $qa/$1, limit: $2}, validation: {path: $qa/$3, limit: $4}}"; }

[[ -e $1/adversarial-qa.yaml ]] || shiftsweep init adversarial-qa "$1/adversarial-qa.yaml"
shiftsweep run "$1/adversarial-qa.yaml" \
  --set model=cross-encoder/ms-marco-MiniLM-L6-v2 \
  --set "domains.squad=$(sample squad/train.jsonl.gz 500 squad/dev.jsonl.gz 80)" \
  --set "domains.newsqa=$(sample newsqa/train.json 120 newsqa/dev.json 40)" \
  --set "domains.natural_questions=$(sample natural_questions/train.json 500 natural_questions/dev.json 80)" \
  --set "domains.duorc.test=$qa/duorc/val.json" \
  --set "domains.race.test=$qa/race/val.json" \
  --set "domains.relation_extraction.test=$qa/relation_extraction/val.json" \
  --set params.learning_rate=2e-4 --set params.batch_size=8 --set params.epochs=1 --set params.max_length=256 \
  --set "params.seed={int: [0, 999]}" \
  --set search.trials=10 --set search.pruner=none
