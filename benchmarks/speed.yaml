# The reference workload of `make bench`.
name: speed
model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]
domains:
  amazon_cr: {train: {path: data/sentiment/amazon_cr/train.csv, limit: 200}, validation: {path: data/sentiment/amazon_cr/test.csv, limit: 100}}
  yelp: {train: {path: data/sentiment/yelp/train.csv, limit: 200}, validation: {path: data/sentiment/yelp/test.csv, limit: 100}}
  imdb: {train: {path: data/sentiment/imdb/train.csv, limit: 200}, validation: {path: data/sentiment/imdb/test.csv, limit: 100}}
params:
  learning_rate: {choice: [3e-5, 6e-5, 1.2e-4, 2.4e-4]}
  batch_size: {choice: [16, 32]}
  epochs: 1
  max_length: 128
search: {sampler: grid}
