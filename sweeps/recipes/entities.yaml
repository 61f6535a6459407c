# yaml-language-server: $schema=sweep.schema.json
# Named entities: trains on news, and tests on Wikipedia's politics and music, whose finer types are mapped.
# The files are those of CrossNER (Liu et al. 2021). To fetch them, run this beside this file:
#   git clone https://github.com/zliucr/CrossNER crossner
name: entities
task: token_classification
model: google-bert/bert-base-cased
labels: [person, organisation, location, misc]   # the types

domains:
  news:
    train: crossner/ner_data/conll2003/train.txt
    test: crossner/ner_data/conll2003/test.txt
  politics:
    unlabelled: crossner/ner_data/politics/dev.txt   # its tags are never read
    test: crossner/ner_data/politics/test.txt
    label_map: {politician: person, politicalparty: organisation, country: location, election: misc, event: misc}
  music:
    unlabelled: crossner/ner_data/music/dev.txt
    test: crossner/ner_data/music/test.txt
    label_map: {musicalartist: person, band: organisation, country: location, album: misc, song: misc,
      award: misc, event: misc, musicgenre: O, musicalinstrument: O}

params:
  learning_rate: {log_uniform: [2e-5, 1.5e-4]}
  epochs: 2
  max_length: 128                                # a longer sentence is read in windows
  method: {choice: [erm, self_training]}

search: {trials: 12}
