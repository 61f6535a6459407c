# From CoNLL-2003's news to four domains of CrossNER. Run it, and then `confirm`.
name: study-entities
task: token_classification
model: sentence-transformers/paraphrase-MiniLM-L3-v2
labels: [person, organisation, location, misc]
domains:
  news:
    train: {path: data/ner/conll2003/train.txt.gz, limit: 2000}
    test: {path: data/ner/conll2003/test.txt.gz, limit: 400}
  ai:
    unlabelled: {path: data/ner/ai/dev.txt.gz, limit: 100}
    test: {path: data/ner/ai/test.txt.gz, limit: 250}
    # Names of things become misc, and common nouns O.
    label_map: &types {researcher: person, writer: person, musicalartist: person, politician: person,
      university: organisation, magazine: organisation, band: organisation, politicalparty: organisation,
      country: location, conference: misc, product: misc, programlang: misc, award: misc, book: misc, event: misc,
      poem: misc, album: misc, song: misc, election: misc, algorithm: O, field: O, metrics: O, task: O,
      literarygenre: O, musicgenre: O, musicalinstrument: O}
  literature:
    unlabelled: {path: data/ner/literature/dev.txt.gz, limit: 100}
    test: {path: data/ner/literature/test.txt.gz, limit: 250}
    label_map: *types
  music:
    unlabelled: {path: data/ner/music/dev.txt.gz, limit: 100}
    test: {path: data/ner/music/test.txt.gz, limit: 250}
    label_map: *types
  politics:
    unlabelled: {path: data/ner/politics/dev.txt.gz, limit: 100}
    test: {path: data/ner/politics/test.txt.gz, limit: 250}
    label_map: *types
params:
  learning_rate: {choice: [2e-4, 5e-4]}
  batch_size: 32
  epochs: 2
  method: {choice: [erm, self_training]}
  self_training: {teachers: 1}
search: {sampler: grid}
