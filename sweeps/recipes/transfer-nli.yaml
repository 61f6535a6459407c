# yaml-language-server: $schema=sweep.schema.json
# Which data set is the best one to train on? Trains on each of three inference sets alone, at equal
# sizes, and tests on all. Afterwards: shiftsweep correlate runs/transfer-nli
# QNLI has two classes, so all are merged to those, and every score in the matrix means the same.
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: transfer-nli
model: google-bert/bert-base-uncased
labels: [entailment, neutral, contradiction]

domains:
  snli:
    train: {dataset: stanfordnlp/snli, split: train, limit: 6000}
    test: {dataset: stanfordnlp/snli, split: test, limit: 1000}
    merge: &two_classes {not_entailment: [neutral, contradiction]}
    balance: true
  mnli:
    train: {dataset: nyu-mll/multi_nli, split: train, limit: 6000}
    test: {dataset: nyu-mll/multi_nli, split: validation_matched, limit: 1000}
    merge: *two_classes
    balance: true
  qnli:
    train: {dataset: nyu-mll/glue, config: qnli, split: train, limit: 6000}
    test: {dataset: nyu-mll/glue, config: qnli, split: validation, limit: 1000}
    merge: *two_classes
    balance: true

params:
  sources: {choice: [[snli], [mnli], [qnli]]}
  learning_rate: 5e-5
  batch_size: 16
  epochs: 2
  max_length: 128
  # seed: {choice: [0, 1, 2]}                # `correlate` takes the mean over seeds

search: {sampler: grid}
# text_sample: 500                           # sends this many texts of each split to a shared MLflow server
