# A table for search.py, from a model and data that did not shape the prior.
model: distilbert/distilbert-base-uncased
labels: [negative, positive]
domains:
  uci_amazon:
    header: [text, label]
    train: {path: data/sentiment/uci_amazon/all.txt, limit: 400}
    validation: {path: data/sentiment/uci_imdb/all.txt, limit: 260}
params:
  lora: {rank: 8}
  learning_rate: {choice: [1e-5, 2e-5, 4e-5, 8e-5, 1.6e-4, 3.2e-4, 6.4e-4, 1.28e-3, 2.56e-3, 5.12e-3]}
  batch_size: {choice: [16, 32, 64]}
  warmup: {choice: [0, 0.2]}
  epochs: 2
  max_length: 20
search: {sampler: grid}
keep: 0
