# From STS-B's captions and news to its forums. Run it, and then `confirm`.
name: study-similarity
task: regression
model: sentence-transformers/paraphrase-MiniLM-L3-v2
domains:
  stsb:
    train: data/regression/stsb/train.csv.gz
    validation: {path: data/regression/stsb/dev.csv.gz, limit: 300}
    test: data/regression/stsb/test.csv.gz
    domain_column: genre
params:
  sources: [stsb.captions, stsb.news]
  learning_rate: {choice: [1e-4, 3e-4]}
  batch_size: 32
  epochs: 2
  method: {choice: [erm, group_dro]}
search: {sampler: grid}
