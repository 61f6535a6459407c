# Question answering, for `make bench`.
task: extractive_qa
model: sentence-transformers/all-MiniLM-L6-v2
domains:
  squad: {train: {path: data/qa/squad/train.jsonl.gz, limit: 300}, validation: {path: data/qa/squad/dev.jsonl.gz, limit: 80}}
params:
  learning_rate: {choice: [1e-4, 2e-4]}
  batch_size: 16
  epochs: 1
  max_length: 384
search: {sampler: grid}
