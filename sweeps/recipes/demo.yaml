# yaml-language-server: $schema=sweep.schema.json
# Trains on restaurant and gadget reviews, and tests on books and hotels.
# The reviews are model-written, so the scores say nothing about real data.
name: demo
task: classification
model: sentence-transformers/all-MiniLM-L6-v2
labels: [negative, positive]

domains:
  restaurants: {train: demo/restaurants-train.csv, validation: demo/restaurants-validation.csv}
  gadgets: {train: demo/gadgets-train.csv, validation: demo/gadgets-validation.csv}
  books: {test: demo/books-test.csv}
  hotels: {test: demo/hotels-test.csv}

params:
  learning_rate: {log_uniform: [1e-5, 1e-3]}
  batch_size: {choice: [8, 16]}
  epochs: 3
  max_length: 64

search:
  trials: 10
