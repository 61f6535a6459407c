# Six models of SST-2, for `shiftsweep estimate` on seven other sets of reviews.
model: {choice: [sentence-transformers/all-MiniLM-L6-v2, cross-encoder/ms-marco-MiniLM-L6-v2]}
labels: [negative, positive]
domains:
  sst2: {train: {path: data/sentiment/sst2/train.tsv, limit: 2000}, validation: data/sentiment/sst2/dev.tsv}
  imdb: {test: data/sentiment/imdb/test.csv, limit: 400}
  yelp: {test: data/sentiment/yelp/test.csv, limit: 400}
  amazon_cr: {test: data/sentiment/amazon_cr/test.csv, limit: 400}
  hotels: {test: data/sentiment/hotel_opspam/test.csv, columns: {label: polarity}, limit: 400}
  uci_amazon: {test: data/sentiment/uci_amazon/all.txt, header: [text, label], limit: 400}
  uci_imdb: {test: data/sentiment/uci_imdb/all.txt, header: [text, label], limit: 400}
  uci_yelp: {test: data/sentiment/uci_yelp/all.txt, header: [text, label], limit: 400}
params:
  learning_rate: {choice: [5e-5, 1e-4, 2e-4]}
  epochs: 1
  max_length: 96
search: {sampler: grid}
keep: 0
