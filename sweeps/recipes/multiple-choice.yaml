# yaml-language-server: $schema=sweep.schema.json
# Trains on science and common-sense questions, and tests also on two other sets, one with eight choices.
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: multiple-choice
task: multiple_choice
model: distilbert/distilbert-base-uncased

domains:
  sciq:                                      # its choices are shuffled, and `support` is not read
    train: {dataset: allenai/sciq, split: train, limit: 5000}
    validation: {dataset: allenai/sciq}
    test: {dataset: allenai/sciq}
  commonsense:
    train: {dataset: tau/commonsense_qa, split: train, limit: 5000}
    test: {dataset: tau/commonsense_qa, split: validation}   # its own test split has no labels
  openbook: {test: {dataset: allenai/openbookqa, config: main}}
  qasc: {test: {dataset: allenai/qasc, split: validation}}
  # exams: {test: exams.csv}                 # your own, with the columns question, A, B, C, ..., answer

params:
  learning_rate: {log_uniform: [2e-5, 2e-4]}
  batch_size: 16                             # questions, each with all its choices
  epochs: 2
  max_length: 96
  method: {choice: [erm, adversarial]}
  adversarial: {lambda: {log_uniform: [1e-3, 1]}}

search: {trials: 16}
