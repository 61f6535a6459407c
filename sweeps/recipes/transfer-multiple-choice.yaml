# yaml-language-server: $schema=sweep.schema.json
# Which data set is the best one to train on? Trains on each of three multiple-choice sets alone, at equal
# sizes, and tests on all. Afterwards: shiftsweep correlate runs/transfer-multiple-choice
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: transfer-multiple-choice
task: multiple_choice
model: google-bert/bert-base-uncased

domains:
  sciq:
    train: {dataset: allenai/sciq, split: train, limit: 4000}
    test: {dataset: allenai/sciq, split: test, limit: 500}
  commonsense:
    train: {dataset: tau/commonsense_qa, split: train, limit: 4000}
    test: {dataset: tau/commonsense_qa, split: validation, limit: 500}
  openbook:
    train: {dataset: allenai/openbookqa, config: main, split: train, limit: 4000}
    test: {dataset: allenai/openbookqa, config: main, split: test, limit: 500}

params:
  sources: {choice: [[sciq], [commonsense], [openbook]]}
  learning_rate: 5e-5
  batch_size: 16
  epochs: 2
  max_length: 96
  # seed: {choice: [0, 1, 2]}                # `correlate` takes the mean over seeds

search: {sampler: grid}
# text_sample: 500                           # sends this many texts of each split to a shared MLflow server
