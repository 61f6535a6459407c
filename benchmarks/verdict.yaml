# For `shiftsweep confirm` on real reviews. The first learning rate is crippled on purpose.
name: reviews
model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]
domains:
  films: {train: {path: data/sentiment/sst2/train.tsv, limit: 300}, validation: {path: data/sentiment/sst2/dev.tsv, limit: 80}}
  electronics: {train: {path: data/sentiment/amazon_cr/train.csv, limit: 100}, validation: {path: data/sentiment/amazon_cr/test.csv, limit: 80}}
  restaurants: {test: data/sentiment/uci_yelp/all.txt, header: [text, label], limit: 300}
  phones: {test: data/sentiment/uci_amazon/all.txt, header: [text, label], limit: 300}
params:
  learning_rate: {choice: [1e-6, 1e-4, 3e-4]}
  method: {choice: [erm, group_dro]}
  epochs: 1
  max_length: 48
search: {sampler: grid}
