#!/usr/bin/env bash
# The four transfer recipes at a size for two CPU cores. Usage: transfer.sh DIR
set -euo pipefail
data=$(realpath "$(dirname "$0")/data")
folder=$1

# Arguments: the train and test files, their limits, and other keys.
domain() { echo "{train: {path: $data/$1, limit: $3}, test: {path: $data/$2, limit: $4}${5:+, $5}}"; }
# Arguments: the recipe, three names with their domains, then overrides.
sweep() {
  [[ -e $folder/$1.yaml ]] || shiftsweep init "$1" "$folder/$1.yaml"
  shiftsweep run "$folder/$1.yaml" --set "domains={$2: $3, $4: $5, $6: $7}" \
    --set "params.sources={choice: [[$2], [$4], [$6]]}" --set model=cross-encoder/ms-marco-MiniLM-L6-v2 \
    --set params.learning_rate=2e-4 --set params.epochs=1 --set text_sample=250 --set resources.parallel=1 "${@:8}"
}

sentiment() { domain "sentiment/$1/train.$2" "sentiment/$1/test.$2" 600 300 "balance: true"; }
sweep transfer imdb "$(sentiment imdb csv)" yelp "$(sentiment yelp csv)" sst2 "$(sentiment sst2 tsv)" \
  --set model=sentence-transformers/all-MiniLM-L6-v2 --set params.max_length=96 --set params.epochs=2

sweep transfer-multiple-choice sciq "$(domain mcq/sciq/train.json mcq/sciq/test.json 500 250)" \
  commonsense "$(domain mcq/commonsenseqa/train.jsonl mcq/commonsenseqa/dev.jsonl 500 250)" \
  openbook "$(domain mcq/openbookqa/train.jsonl mcq/openbookqa/test.jsonl 500 250)" --set params.max_length=48

sweep transfer-qa squad "$(domain qa/squad/train.jsonl.gz qa/squad/dev.jsonl.gz 400 200)" \
  natural_questions "$(domain qa/natural_questions/train.json qa/natural_questions/dev.json 400 200)" \
  amazon "$(domain qa/squadshifts_amazon/train.json qa/squadshifts_amazon/dev.json 400 200)" \
  --set params.batch_size=8 --set params.max_length=192

inference() { domain "nli/$1/train.$3" "nli/$1/$2.$3" 1000 300 "balance: true, merge: {not_entailment: [neutral, contradiction]}"; }
sweep transfer-nli snli "$(inference snli test jsonl)" mnli "$(inference mnli dev_matched jsonl)" \
  qnli "$(inference qnli dev tsv)" --set params.max_length=80
