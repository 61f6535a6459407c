# yaml-language-server: $schema=sweep.schema.json
# Fine-tunes on film and restaurant reviews, and tests also on product reviews, which it never trains on.
# Put your own data under `domains`, then: shiftsweep check FILE, and shiftsweep run FILE.
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: fine-tuning
task: classification
model: distilbert/distilbert-base-uncased    # a hub name, a folder, or {choice: [...]}
labels: [negative, positive]                 # in a file, 0 and 1 mean these, in this order

domains:
  films:
    train: {dataset: stanfordnlp/sst2, split: train}
    test: {dataset: stanfordnlp/sst2, split: validation}   # its own test split has no labels
    limit: 4000                              # rows of each split; validation is held out of train
  food:
    train: {dataset: fancyzhx/yelp_polarity, split: "train[:40000]"}
    test: {dataset: fancyzhx/yelp_polarity, split: test}
    label_map: {0: negative, 1: positive}    # the data set calls its classes "1" and "2"
    limit: 4000
  products:
    test: {dataset: fancyzhx/amazon_polarity, split: "test[:20000]", limit: 2000}
  # Your own files, relative to this one:
  # support: {train: support/train.csv, test: support/test.csv, columns: {text: message, label: mood}}
  # shop: {data: shop.csv, domain_column: product}   # split 80/10/10, one domain for each product
  # tickets: {unlabelled: tickets.jsonl}             # gets predictions

params:                                      # each is a value, or choice, uniform, log_uniform or int
  learning_rate: {log_uniform: [2e-5, 2e-4]}  # for this model; `check` says if yours needs another range
  batch_size: {choice: [16, 32]}
  weight_decay: {choice: [0, 0.01, 0.1]}
  epochs: 2
  max_length: 128
  # sources: [films, food]                   # by default every domain with a train split
  # mixture: {films: {uniform: [0.1, 0.9]}}  # shares of the examples drawn
  # early_stopping: {patience: 2}            # keeps the weights of the best epoch
  # class_weights: balanced                  # for a rare class
  # lora: {rank: 8}                          # trains adapters, which need about ten times the rate

search:
  sampler: tpe                               # tpe, random, grid or gp
  trials: 20
  objective: accuracy                        # accuracy, macro_f1, loss, or a list of them
  select_on: sources                         # sources, worst_source, leave_one_out, unlabelled or [domain, ...]
  pruner: asha                               # asha, median or none
  # first: [{learning_rate: 5e-5}]           # trials to run before the sampler's own

resources: {cpus: auto, gpus: auto, parallel: auto}   # for each trial; gpus may be a fraction
keep: 3                                      # the best trials that keep their weights
