# A language model from scratch, for `make bench`.
task: language_model
model: {layers: 2, width: 128, vocabulary: 4000}
domains:
  yelp: {train: {path: data/lm/yelp/train.txt, limit: 10000}, validation: {path: data/lm/yelp/valid.txt, limit: 500}}
params:
  learning_rate: {choice: [1e-3, 3e-3]}
  batch_size: 64
  epochs: 1
  max_length: 128
search: {sampler: grid}
