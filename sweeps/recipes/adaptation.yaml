# yaml-language-server: $schema=sweep.schema.json
# Adapts a classifier of film reviews to product reviews, of which it reads only unlabelled text.
# Plain training gets as many trials as self-training. After `run`, `confirm` says whether adapting helped.
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: adaptation
task: classification
model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]

domains:
  films:
    train: {dataset: stanfordnlp/sst2, split: train, limit: 4000}
  products:
    unlabelled: {dataset: fancyzhx/amazon_polarity, split: "train[:40000]", limit: 4000}   # its labels are never read
    test: {dataset: fancyzhx/amazon_polarity, split: "test[:20000]", limit: 2000}          # for the verdict alone
  # Your own files, relative to this one:
  # support: {train: support.csv}
  # tickets: {unlabelled: tickets.csv, test: tickets-labelled.csv}

params:
  learning_rate: {choice: [1e-4, 2e-4]}      # a third of these for a base model, four times for a tiny one
  max_length: 128
  choice:
    - method: erm
      epochs: {choice: [3, 5]}
    - method: self_training
      epochs: 3                              # the student's, over the sources' rows and the target's
      self_training:
        # Without the next four lines, three seeds of the model itself teach. That may gain nothing.
        teacher_model: google-bert/bert-base-uncased   # larger, with the same vocabulary
        teachers: 1
        teacher_learning_rate: 4e-5          # as these are fixed, all trials share one teacher
        teacher_epochs: 2
        temperature: {choice: [1, 2]}        # of the teacher's soft labels
        # noise: {choice: [0, 0.1, 0.2]}     # the share of the student's tokens that are masked
        # share: {choice: [0.5, 1]}          # keeps only the surest rows of each class
        # rounds: {choice: [1, 2]}
      # Masked language modelling first, for a model with that head, such as distilbert/distilbert-base-uncased:
      # pretrain: {epochs: 8, learning_rate: 1e-4}
      # class_shares: {negative: 0.2, positive: 0.8}               # if you know the target's

search:
  sampler: grid
  select_on: unlabelled                      # source validation cannot see whether adapting helped
