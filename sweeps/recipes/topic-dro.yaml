# yaml-language-server: $schema=sweep.schema.json
# A language model that is trained on a mixture does badly on its small parts. Does topic CVaR protect the
# reviews, without being told which texts they are? The grid has plain training, the reviews alone, the full
# method and its two published ablations, over alpha and the reviews' true share: 28 trials.
# Each `dataset` is fetched from the Hugging Face Hub on first use.
name: topic-dro
task: language_model
model: {layers: 2, width: 128, vocabulary: 4000}   # from scratch; or a causal model's hub name

domains:
  reviews:
    train: {dataset: fancyzhx/yelp_polarity, split: "train[:40000]", limit: 2000}
    test: {dataset: fancyzhx/yelp_polarity, split: test, limit: 1000}
  news:
    train: {dataset: fancyzhx/ag_news, split: train, limit: 18000}
    test: {dataset: fancyzhx/ag_news, split: test, limit: 1000}
  products:                                  # like the reviews, but never trained on
    test: {dataset: fancyzhx/amazon_polarity, split: "test[:20000]", limit: 1000}
  # Your own text, one example a line:
  # tickets: {train: tickets.txt}

params:
  sources: {choice: [[reviews, news], [reviews]]}
  mixture: {reviews: {choice: [0.03, 0.1, 0.3]}}   # their true share, alpha*
  batch_size: 64
  epochs: 3
  max_length: 128
  method: {choice: [erm, topic_cvar]}
  topic_cvar:
    alpha: {choice: [0.2, 0.5]}              # the share of the data that the method protects
    topic_model: {choice: [unigrams, none]}  # also `lda`, as published, and `domains`, the truth
    baseline: {choice: [bigram, none]}
    # smoothing: {choice: [0.99, 0]}         # 0 is the update as published
    # topics: {choice: [5, 10, 20]}

search:
  sampler: grid
  objective: perplexity                      # or bits_per_byte, which compares different tokenisers
  select_on: [reviews]
