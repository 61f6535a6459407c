# The real trials that search.py replays: one table for each list of sources.
name: search
model: google/bert_uncased_L-2_H-128_A-2
labels: [negative, positive]
domains:
  sst2: {train: {path: data/sentiment/sst2/train.tsv, limit: 1200}, validation: {path: data/sentiment/sst2/dev.tsv, limit: 260}}
  amazon_cr: {train: {path: data/sentiment/amazon_cr/train.csv, limit: 1200}, validation: {path: data/sentiment/amazon_cr/test.csv, limit: 260}}
  yelp: {train: {path: data/sentiment/yelp/train.csv, limit: 2400}, validation: {path: data/sentiment/yelp/dev.csv, limit: 520}}
params:
  sources: {choice: [[sst2, amazon_cr], [yelp]]}
  learning_rate: {choice: [1e-5, 2e-5, 4e-5, 8e-5, 1.6e-4, 3.2e-4, 6.4e-4, 1.28e-3, 2.56e-3, 5.12e-3]}
  batch_size: {choice: [16, 32, 64]}
  warmup: {choice: [0, 0.2]}
  schedule: {choice: [linear, constant]}
  epochs: 2
  max_length: 64
search: {sampler: grid}
keep: 0
