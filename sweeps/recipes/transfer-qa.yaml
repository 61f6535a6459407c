# yaml-language-server: $schema=sweep.schema.json
# Which data set is the best one to train on? Trains on each of three question-answering sets alone, at equal
# sizes, and tests on all. Afterwards: shiftsweep correlate runs/transfer-qa
# The files are those of the MRQA 2019 shared task (Fisch et al. 2019). To fetch them, run this beside this file:
#   git clone https://github.com/mrqa/MRQA-Shared-Task-2019 mrqa
#   bash mrqa/download_train.sh mrqa/train
#   bash mrqa/download_in_domain_dev.sh mrqa/dev
name: transfer-qa
task: extractive_qa
model: google-bert/bert-base-uncased

domains:
  squad:
    train: {path: mrqa/train/SQuAD.jsonl.gz, limit: 6000}
    test: {path: mrqa/dev/SQuAD.jsonl.gz, limit: 1000}
  newsqa:
    train: {path: mrqa/train/NewsQA.jsonl.gz, limit: 6000}
    test: {path: mrqa/dev/NewsQA.jsonl.gz, limit: 1000}
  triviaqa:
    train: {path: mrqa/train/TriviaQA.jsonl.gz, limit: 6000}
    test: {path: mrqa/dev/TriviaQA.jsonl.gz, limit: 1000}

params:
  sources: {choice: [[squad], [newsqa], [triviaqa]]}
  learning_rate: 5e-5
  batch_size: 16
  epochs: 2
  max_length: 384
  # seed: {choice: [0, 1, 2]}                # `correlate` takes the mean over seeds

search: {sampler: grid}
# text_sample: 500                           # sends this many texts of each split to a shared MLflow server
