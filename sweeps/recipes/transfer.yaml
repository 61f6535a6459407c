# yaml-language-server: $schema=sweep.schema.json
# Which data set is the best one to train on? Trains on each of three sentiment sets alone, at equal
# sizes, and tests on all. Afterwards: shiftsweep correlate runs/transfer
# For the other tasks, see the recipes transfer-multiple-choice, transfer-qa and transfer-nli.
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: transfer
model: google-bert/bert-base-uncased
labels: [negative, positive]

domains:
  imdb:
    train: {dataset: stanfordnlp/imdb, split: train, limit: 6000}
    test: {dataset: stanfordnlp/imdb, split: test, limit: 800}
    label_map: {0: negative, 1: positive}
    balance: true
  yelp:
    train: {dataset: fancyzhx/yelp_polarity, split: "train[:40000]", limit: 6000}
    test: {dataset: fancyzhx/yelp_polarity, split: test, limit: 800}
    label_map: {0: negative, 1: positive}
    balance: true
  sst2:
    train: {dataset: stanfordnlp/sst2, split: train, limit: 6000}
    test: {dataset: stanfordnlp/sst2, split: validation, limit: 800}
    balance: true
  # tickets: {unlabelled: tickets.jsonl}     # gets its sources ranked too, and `estimate` covers it

params:
  sources: {choice: [[imdb], [yelp], [sst2]]}
  learning_rate: 5e-5
  batch_size: 16
  epochs: 2
  max_length: 256
  # seed: {choice: [0, 1, 2]}                # `correlate` takes the mean over seeds

search: {sampler: grid}
# text_sample: 500                           # sends this many texts of each split to a shared MLflow server
