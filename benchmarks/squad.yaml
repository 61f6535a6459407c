task: extractive_qa
model: distilbert/distilbert-base-cased-distilled-squad
domains:
  squad: {test: data/qa/squad/dev.jsonl.gz}
params: {epochs: 0, max_length: {choice: [384, 128]}}
search: {sampler: grid}
