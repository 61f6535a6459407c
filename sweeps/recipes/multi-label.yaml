# yaml-language-server: $schema=sweep.schema.json
# Several intents in one message: trains on banking, and tests on hotels, on the intents that both have.
# The files are those of NLU++ (Casanueva et al. 2022). To fetch them, run this beside this file:
#   git clone https://github.com/PolyAI-LDN/task-specific-datasets polyai
name: multi-label
task: multi_label
model: sentence-transformers/all-MiniLM-L6-v2

domains:
  banking: {train: polyai/nlupp/data/banking}
  hotels:
    test: {path: polyai/nlupp/data/hotels, limit: 500}
    unlabelled: polyai/nlupp/data/hotels         # the test's texts are left out of adaptation
    annotates: [acknowledge, affirm, cancel_close_leave_freeze, change, deny, dont_know, end_call,
      existing, greet, handoff, how, how_long, how_much, less_lower_before, limits,
      lost_stolen, make_open_apply_setup_get_activate, more_higher_after, new, refund,
      repeat, request_info, thank, when, why, wrong_notworking_notshowing]

params:
  learning_rate: {log_uniform: [1e-4, 6e-4]}
  batch_size: 16
  epochs: 10                                     # rare labels are learnt late
  method: {choice: [erm, self_training]}

search: {trials: 12}
