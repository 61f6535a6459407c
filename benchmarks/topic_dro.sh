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
only_cvar=("${mixed[@]}" --set params.method=topic_cvar)

for name in ${*:-yelp tripadvisor news shares topic-models alphas yelp-alone}; do
  case $name in
    yelp) yelp "$name" "${defaults[@]}" ;;
    tripadvisor) # It has no validation file, so a tenth is held out before the limit applies.
      sweep "$name" "{train: {path: $lm/tripadvisor/train.txt, limit: 2000}, test: $lm/tripadvisor/test.txt}" \
        "$(sample news_abc 18000)" "$(unseen yelp)" "${defaults[@]}" ;;
    news) sweep "$name" "$(sample yelp 18000)" "$(sample news_abc 2000)" "$(unseen tripadvisor)" "${defaults[@]}" ;;
    shares) yelp "$name" --set params.topic_cvar.alpha=0.2 ;;
    topic-models) yelp "$name" "${only_cvar[@]}" --set "params.topic_cvar={topic_model: {choice: [lda, domains]}}" ;;
    alphas) yelp "$name" "${only_cvar[@]}" --set "params.topic_cvar={alpha: {choice: [0.2, 0.5]}, smoothing: {choice: [0.99, 0]}}" ;;
    yelp-alone) sweep "$name" "$(sample yelp 20000)" "$(unseen news_abc)" "$(unseen tripadvisor)" "${defaults[@]}" --set params.method=erm ;;
  esac
done
