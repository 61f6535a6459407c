# yaml-language-server: $schema=sweep.schema.json
# Inference: trains on MNLI's five genres, and tests on five others, on SNLI, and on three two-class sets.
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: nli
task: classification
model: distilbert/distilbert-base-uncased
labels: [entailment, neutral, contradiction]

domains:
  mnli:                                      # the domains mnli.fiction, mnli.travel, ...
    train: {dataset: nyu-mll/multi_nli, split: train, limit: 4000}   # of each genre
    validation: {dataset: nyu-mll/multi_nli, split: validation_matched, limit: 500}
    test: {dataset: nyu-mll/multi_nli, split: validation_mismatched}
    domain_column: genre
  snli: {test: {dataset: stanfordnlp/snli, limit: 2000}}
  rte:
    test: {dataset: nyu-mll/glue, config: rte, split: validation}
    merge: &two_classes {not_entailment: [neutral, contradiction]}
  qnli:
    test: {dataset: nyu-mll/glue, config: qnli, split: validation, limit: 2000}
    merge: *two_classes
  wnli:
    test: {dataset: nyu-mll/glue, config: wnli, split: validation}
    merge: *two_classes
    label_map: {0: not_entailment, 1: entailment}   # the other way round from the rest

params:
  learning_rate: {log_uniform: [3e-5, 2e-4]}
  batch_size: 32
  epochs: 2
  max_length: 128
  method: {choice: [erm, adversarial]}
  adversarial: {lambda: {log_uniform: [1e-3, 1]}}

search: {trials: 16, select_on: worst_source}
