#!/usr/bin/env bash
# The topic-dro recipe on sentences, and variations of it. Usage: topic_dro.sh DIR [SWEEP...]
set -euo pipefail
lm=$(realpath "$(dirname "$0")/data/lm")
recipe=$1/topic-dro.yaml
shift
[[ -e $recipe ]] || shiftsweep init topic-dro "$recipe"

sample() { echo "{train: {path: $lm/$1/train.txt, limit: $2}, validation: {path: $lm/$1/valid.txt, limit: 300}, test: $lm/$1/test.txt}"; }
unseen() { echo "{test: $lm/$1/test.txt}"; }
# Arguments: the name, the reviews, the news, the unseen reviews, then overrides.
sweep() {
  shiftsweep run "$recipe" --set "name=$1" --set "domains={reviews: $2, news: $3, unseen: $4}" "${@:5}"
}
yelp() { sweep "$1" "$(sample yelp 2000)" "$(sample news_abc 18000)" "$(unseen tripadvisor)" "${@:2}"; }
mixed=(--set params.sources=null --set params.mixture=null)
defaults=("${mixed[@]}" --set params.topic_cvar=null --set "params.seed={choice: [0, 1, 2]}")
variant() { yelp "$1" "${mixed[@]}" --set params.method=topic_cvar --set "params.topic_cvar=$2"; }

for name in ${*:-yelp tripadvisor shares no-topics no-baseline yelp-alone literal lda}; do
  case $name in
    yelp) yelp "$name" "${defaults[@]}" ;;
    tripadvisor) # It has no validation file, so a tenth is held out before the limit applies.
      sweep "$name" "{train: {path: $lm/tripadvisor/train.txt, limit: 2000}, test: $lm/tripadvisor/test.txt}" \
        "$(sample news_abc 18000)" "$(unseen yelp)" "${defaults[@]}" --set params.seed=0 ;;
    shares) yelp "$name" --set params.topic_cvar=null --set "params.mixture.reviews={choice: [0.03, 0.3]}" ;;
    no-topics) variant "$name" "{topic_model: none}" ;;
    lda) variant "$name" "{topic_model: lda}" ;;
    no-baseline) variant "$name" "{baseline: none}" ;;
    literal) variant "$name" "{smoothing: 0}" ;;
    yelp-alone) sweep "$name" "$(sample yelp 20000)" "$(unseen news_abc)" "$(unseen tripadvisor)" \
      "${defaults[@]}" --set params.method=erm --set params.seed=0 ;;
  esac
done
