# Every method with six points, trained on three kinds of short review and tested on three others.
name: methods
model: google/bert_uncased_L-2_H-128_A-2
labels: [negative, positive]
domains:
  sst2: {train: {path: data/sentiment/sst2/train.tsv, limit: 1000}, validation: {path: data/sentiment/sst2/dev.tsv, limit: 400}}
  amazon_cr: {train: {path: data/sentiment/amazon_cr/train.csv, limit: 1000}, validation: {path: data/sentiment/amazon_cr/test.csv, limit: 400}}
  yelp: {train: {path: data/sentiment/yelp/train.csv, limit: 1000}, validation: {path: data/sentiment/yelp/dev.csv, limit: 400}}
  imdb: {test: {path: data/sentiment/imdb/test.csv, limit: 600}}
  hotels: {test: {path: data/sentiment/hotel_opspam/test.csv, limit: 600}, columns: {label: polarity}}
  phones: {test: data/sentiment/uci_amazon/all.txt, header: [text, label]}
params:
  batch_size: 48
  epochs: 2
  max_length: 128
  learning_rate: {choice: [6e-4, 1.2e-3]}
  choice:
    - {method: erm, learning_rate: {choice: [2e-4, 3e-4, 4e-4, 6e-4, 8e-4, 1.2e-3]}}
    - {method: adversarial, adversarial.lambda: {choice: [0.01, 0.1, 1]}}
    - {method: topic_cvar, topic_cvar.alpha: {choice: [0.2, 0.5, 0.8]}}
    - {method: group_dro, group_dro.step_size: {choice: [0.003, 0.03, 0.3]}}
    - {method: coral, coral.lambda: {choice: [0.1, 1, 10]}}
    - {method: irm, irm.lambda: {choice: [0.1, 1, 10]}}
    - {method: vrex, vrex.lambda: {choice: [0.1, 1, 10]}}
search: {sampler: grid}
keep: 0
