# yaml-language-server: $schema=sweep.schema.json
# Sentence similarity from 0 to 5: which recipe holds up on a genre that it was not trained on?
# The `dataset`, STS-B (Cer et al. 2017), is fetched from the Hugging Face Hub on first use.
name: regression
task: regression
model: distilbert/distilbert-base-uncased

domains:
  stsb:                                          # a domain for each of captions, news and forums
    train: {dataset: mteb/stsbenchmark-sts, split: train}
    domain_column: genre
    columns: {text: sentence1, text_pair: sentence2, label: score}

params:
  learning_rate: {log_uniform: [2e-5, 2e-4]}
  epochs: 3
  method: {choice: [erm, group_dro]}

search: {trials: 12, objective: spearman, select_on: leave_one_out}
