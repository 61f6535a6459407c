# A table for search.py, from a model and data that did not shape the prior.
model: cross-encoder/ms-marco-MiniLM-L6-v2
labels: [negative, positive]
domains:
  apparel: {train: {path: data/amazon/apparel/train.csv.gz, limit: 600}, validation: {path: data/amazon/apparel/test.csv.gz, limit: 300}}
params:
  learning_rate: {choice: [1e-5, 2e-5, 4e-5, 8e-5, 1.6e-4, 3.2e-4, 6.4e-4, 1.28e-3, 2.56e-3, 5.12e-3]}
  batch_size: {choice: [16, 32, 64]}
  warmup: {choice: [0, 0.2]}
  epochs: 2
  max_length: 32
search: {sampler: grid}
keep: 0
