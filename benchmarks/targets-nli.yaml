# Models of SNLI and of MNLI's five training genres, tested on SNLI and on all ten genres. See targets.py.
labels: [entailment, neutral, contradiction]
domains:
  snli: {train: {path: data/nli/snli/train.jsonl, limit: 4000}, test: {path: data/nli/snli/test.jsonl, limit: 800}}
  mnli: {train: data/nli/mnli/train.jsonl}
  matched: {test: data/nli/mnli/dev_matched.jsonl, domain_column: genre}
  mismatched: {test: data/nli/mnli/dev_mismatched.jsonl, domain_column: genre}
params:
  sources: {choice: [[snli], [mnli]]}
  max_length: 80
  epochs: 2
  choice:
    - {model: google/bert_uncased_L-2_H-128_A-2, learning_rate: 3e-4, seed: {choice: [0, 1]}}
    - {model: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 1e-4}
search: {sampler: grid}
resources: {cpus: 1}
keep: 0
