task: token_classification
model: dslim/bert-base-NER
domains:
  conll: {test: data/ner/conll2003/test.txt.gz, label_map: {person: PER, location: LOC, organisation: ORG}}
params: {epochs: 0, precision: fp32, max_length: 256}
