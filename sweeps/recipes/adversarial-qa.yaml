# yaml-language-server: $schema=sweep.schema.json
# Does hiding the domain from a QA model help on unseen domains? Adversarial against plain training.
# The data is that of the MRQA 2019 shared task (Fisch et al. 2019). To fetch it, run this beside this file:
#   git clone https://github.com/mrqa/MRQA-Shared-Task-2019 mrqa
#   bash mrqa/download_train.sh mrqa/train
#   bash mrqa/download_out_of_domain_dev.sh mrqa/dev
# SQuAD's JSON is read too.
name: adversarial-qa
task: extractive_qa
model: distilbert/distilbert-base-uncased

domains:
  squad: {train: {path: mrqa/train/SQuAD.jsonl.gz, limit: 50000}}
  newsqa: {train: {path: mrqa/train/NewsQA.jsonl.gz, limit: 50000}}
  natural_questions: {train: {path: mrqa/train/NaturalQuestions.jsonl.gz, limit: 50000}}
  duorc: {test: mrqa/dev/DuoRC.jsonl.gz}
  race: {test: mrqa/dev/RACE.jsonl.gz}
  relation_extraction: {test: mrqa/dev/RelationExtraction.jsonl.gz}

params:
  learning_rate: 3e-5
  batch_size: 16
  epochs: 2
  max_length: 384
  mixture: {choice: [null, equal]}           # for both methods, so that the baseline gets the same sampling
  method: {choice: [erm, adversarial]}
  adversarial:
    lambda: {log_uniform: [1e-3, 1]}
    beta: {uniform: [0.5, 1]}                # the share of the feature that the discriminator sees
    focal_gamma: {choice: [0, 1, 2]}
    focal_alpha: {choice: [null, 0.25]}      # the weight of the largest source
    loss: {choice: [kl, wasserstein, logit_l2, wdgrl]}
    # groups: {wikipedia: [squad, natural_questions]}   # tell genres apart, not data sets
    # unlabelled: [race]                     # adaptation; race then needs an `unlabelled` split

search:
  trials: 24
  objective: f1
  select_on: sources                         # leave_one_out looks at unseen domains, for four fits a trial
