name: sentiment
model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]
domains:
  sst2: {train: {path: data/sentiment/sst2/train.tsv, limit: 1000}, validation: {path: data/sentiment/sst2/dev.tsv, limit: 300}, test: data/sentiment/sst2/test.tsv}
  yelp: {train: {path: data/sentiment/yelp/train.csv, limit: 1000}, validation: {path: data/sentiment/yelp/dev.csv, limit: 300}, test: data/sentiment/yelp/test.csv}
  amazon_cr: {train: {path: data/sentiment/amazon_cr/train.csv, limit: 1000}, test: data/sentiment/amazon_cr/test.csv}
  imdb: {test: data/sentiment/imdb/test.csv}
  hotel_opspam: {test: data/sentiment/hotel_opspam/test.csv, columns: {label: polarity}}
params:
  learning_rate: {log_uniform: [1e-5, 5e-4]}
  batch_size: {choice: [16, 32]}
  weight_decay: {uniform: [0, 0.1]}
  epochs: 2
  max_length: 128
search: {sampler: tpe, pruner: asha, trials: 12}
