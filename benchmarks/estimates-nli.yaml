# Six models of SNLI, for `shiftsweep estimate` on MNLI.
model: {choice: [sentence-transformers/all-MiniLM-L6-v2, cross-encoder/ms-marco-MiniLM-L6-v2]}
labels: [entailment, neutral, contradiction]
domains:
  snli: {train: {path: data/nli/snli/train.jsonl, limit: 3000}, validation: data/nli/snli/dev.jsonl}
  mnli: {test: data/nli/mnli/dev_matched.jsonl}
params:
  learning_rate: {choice: [5e-5, 1e-4, 2e-4]}
  epochs: 1
  max_length: 80
search: {sampler: grid}
keep: 0
