# Models of eight sources, and of all eight together, each tested on 18 domains. See targets.py.
labels: [negative, positive]
domains:
  apparel: {train: data/amazon/apparel/train.csv.gz, test: data/amazon/apparel/test.csv.gz}
  baby: {train: data/amazon/baby/train.csv.gz, test: data/amazon/baby/test.csv.gz}
  books: {train: data/amazon/books/train.csv.gz, test: data/amazon/books/test.csv.gz}
  kitchen: {train: data/amazon/kitchen/train.csv.gz, test: data/amazon/kitchen/test.csv.gz}
  sst2: {train: data/sentiment/sst2/train.tsv, test: data/sentiment/sst2/dev.tsv, limit: 800}
  yelp: {train: data/sentiment/yelp/train.csv, test: data/sentiment/yelp/test.csv, limit: 800}
  imdb: {train: data/sentiment/imdb/train.csv, test: data/sentiment/imdb/dev.csv, limit: 800}
  tweets:
    train: data/sentiment/tweeteval/train.csv
    test: data/sentiment/tweeteval/test.csv
    label_map: {0: negative, 1: null, 2: positive}
    limit: 800
  # Nothing trains on these domains, so their larger files can be tested on.
  dvd: {test: data/amazon/dvd/train.csv.gz, limit: 600}
  electronics: {test: data/amazon/electronics/train.csv.gz, limit: 600}
  sports: {test: data/amazon/sports/train.csv.gz, limit: 600}
  toys: {test: data/amazon/toys/train.csv.gz, limit: 600}
  amazon_cr: {test: data/sentiment/amazon_cr/test.csv}
  hotels: {test: data/sentiment/hotel_opspam/test.csv, columns: {label: polarity}, limit: 600}
  yelp_polarity: {test: data/sentiment/yelp_polarity/test.csv, limit: 600}
  uci_amazon: {test: data/sentiment/uci_amazon/all.txt, header: [text, label]}
  uci_imdb: {test: data/sentiment/uci_imdb/all.txt, header: [text, label]}
  uci_yelp: {test: data/sentiment/uci_yelp/all.txt, header: [text, label]}
params:
  sources:
    choice:
      - [apparel]
      - [baby]
      - [books]
      - [kitchen]
      - [sst2]
      - [yelp]
      - [imdb]
      - [tweets]
      - [apparel, baby, books, kitchen, sst2, yelp, imdb, tweets]
  max_length: 96
  choice:
    - {model: google/bert_uncased_L-2_H-128_A-2, learning_rate: 5e-4, epochs: 3, seed: {choice: [0, 1]}}
    - {model: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 1e-4, epochs: 2}
search: {sampler: grid}
resources: {cpus: 1}
keep: 0
