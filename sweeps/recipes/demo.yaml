# yaml-language-server: $schema=sweep.schema.json
# Trains on restaurant and gadget reviews, and asks whether unlabelled hotel reviews help on hotels.
# The reviews are model-written, so the scores say nothing about real data.
name: demo
task: classification
model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]

domains:
  restaurants: {train: demo/restaurants-train.csv, validation: demo/restaurants-validation.csv}
  gadgets: {train: demo/gadgets-train.csv, validation: demo/gadgets-validation.csv}
  hotels: {unlabelled: demo/hotels-unlabelled.csv, test: demo/hotels-test.csv}

params:
  method: {choice: [erm, self_training]}
  self_training: {teachers: 2}
  learning_rate: 3e-4     # one rate keeps it short; `init adaptation` tunes both methods
  epochs: 2
  max_length: 64

search: {sampler: grid}
