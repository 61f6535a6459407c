model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
domains:
  sst2: {test: data/sentiment/sst2/dev.tsv}
params: {epochs: 0}
