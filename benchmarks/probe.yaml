model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]
domains:
  amazon_cr: {train: data/sentiment/amazon_cr/train.csv, limit: 320}
  yelp: {train: data/sentiment/yelp/train.csv, limit: 320}
params:
  learning_rate: 2e-4
  epochs: 2
  max_length: 24
  seed: {int: [0, 2]}
  method: {choice: [erm, adversarial]}
  adversarial: {lambda: {choice: [3, 10]}, learning_rate: 2e-3}
search: {sampler: grid}
keep: 9
