# From NLU++'s banking to its hotels, on the intents that both have. Run it, and then `confirm`.
name: study-intents
task: multi_label
model: sentence-transformers/paraphrase-MiniLM-L3-v2
domains:
  banking:
    train: {path: data/multilabel/nlupp/banking.json.gz, limit: 1200}
    annotates: &shared [acknowledge, affirm, cancel_close_leave_freeze, change, deny, dont_know, end_call,
      existing, greet, handoff, how, how_long, how_much, less_lower_before, limits,
      lost_stolen, make_open_apply_setup_get_activate, more_higher_after, new, refund,
      repeat, request_info, thank, when, why, wrong_notworking_notshowing]
  hotels:
    test: {path: data/multilabel/nlupp/hotels.json.gz, limit: 600}
    unlabelled: data/multilabel/nlupp/hotels.json.gz
    annotates: *shared
params:
  learning_rate: {choice: [3e-4, 1e-3]}
  batch_size: 32
  epochs: 5
  method: {choice: [erm, self_training]}
  self_training: {teachers: 1}
search: {sampler: grid}
