# yaml-language-server: $schema=sweep.schema.json
# Does augmenting text make a model's confidence less trustworthy? Three kinds of edit, and plain copies as
# the control with as many steps, at +0, +50 and +100%. With three seeds that is 27 trials, as +0% is
# trained once for each seed. Afterwards: shiftsweep calibration runs/augmentation-calibration
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: augmentation-calibration
model: google-bert/bert-base-uncased
labels: [negative, neutral, positive]

domains:
  tweets:                                    # TweetEval (Barbieri et al. 2020)
    train: {dataset: cardiffnlp/tweet_eval, config: sentiment, split: train, limit: 10000}
    validation: {dataset: cardiffnlp/tweet_eval, config: sentiment, split: validation}
    test: {dataset: cardiffnlp/tweet_eval, config: sentiment, split: test}

params:
  learning_rate: 3e-5
  batch_size: 32
  epochs: 1
  max_length: 64
  seed: {choice: [0, 1, 2]}                  # also seeds the edits
  augment:
    ratio: {choice: [0, 0.5, 1]}             # the share of examples added
    kind: {choice: [wordnet, delete, swap, duplicate]}
    rate: 0.1                                # the share of words edited
  # ece_penalty: {choice: [0, 1]}            # soft-binned ECE as a part of the loss

search:
  sampler: grid
  objective: [accuracy, ece]                 # `status` marks the Pareto front
