# For `shiftsweep confirm` on real reviews. The adversary does nothing, and erm has a poor learning rate.
name: reviews
model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]
domains:
  films: {train: {path: data/sentiment/sst2/train.tsv, limit: 300}, validation: {path: data/sentiment/sst2/dev.tsv, limit: 80}}
  electronics: {train: {path: data/sentiment/amazon_cr/train.csv, limit: 100}, validation: {path: data/sentiment/amazon_cr/test.csv, limit: 80}}
  restaurants: {test: data/sentiment/uci_yelp/all.txt, header: [text, label], limit: 300}
  phones: {test: data/sentiment/uci_amazon/all.txt, header: [text, label], limit: 300}
params:
  epochs: 1
  max_length: 48
  choice:
    - {method: erm, learning_rate: 1e-6}
    - {method: adversarial, adversarial.lambda: 1e-9, learning_rate: 3e-4}
search: {sampler: grid}
