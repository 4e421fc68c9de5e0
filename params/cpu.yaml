# The real data sets, whole, on two cores: the compact backbone, and MiniLM as the text encoder.
name: cpu
datasets: [sports, beauty, yelp]
backbone: compact
seeds: [0]
encoder: sentence-transformers/all-MiniLM-L6-v2
models:
  compact: {validate_every: null}
  # The sources' sizes and losses, with rates that learn in fewer epochs than their 0.001 does.
  caser: {learning_rate: 0.005, batch_size: 2048, validate_every: 3, patience: 4}
  hgn: {learning_rate: 0.005, validate_every: 3, patience: 4}
  gru4rec: &decaying
    {schedule: linear, learning_rate: 0.01, weight_decay: 0.3, beta2: 0.99, dropout: 0.3, epochs: 10, validate_every: 2}
  fdsa: {<<: *decaying, learning_rate: 0.005, epochs: 12, validate_every: 3}
  bert4rec: {<<: *decaying, learning_rate: 0.004, dropout: 0.1, mask_rate: 0.4, epochs: 40, validate_every: 10}
  sasrec: &one_negative # Its loss is noisy, so it gains from large batches.
    {<<: *decaying, learning_rate: 0.0025, weight_decay: 0.5, dropout: 0.4, batch_size: 768, epochs: 60, validate_every: 15}
  s3rec: {<<: *one_negative, pretrain_epochs: 10, pretrain_learning_rate: 0.004}
rows:
  SASRec-softmax:
    {learning_rate: 0.005, weight_decay: 0.3, dropout: 0.3, batch_size: 256, epochs: 10, validate_every: 5}
per_dataset: # the paper's N and k
  sports:
    models:
      compact: {epochs: 12, token_budget: 4194304, dropout: 0.2, weight_decay: 0.5}
      hgn: {width: 128, schedule: linear, epochs: 20, validate_every: 5} # chosen on validation
      <<: &sampled # On the two larger catalogues, these three train with a sampled softmax.
        gru4rec: &sampling {full_softmax_up_to: 0, negatives: 4096}
        fdsa: *sampling
        bert4rec: *sampling
    schemes: {cid: {n: 20, k: 500}}
  beauty:
    overall_seeds: [0, 1, 2]
    schemes: {cid: {n: 10, k: 500}}
    cid_grid: {n: [10, 20, 30], k: [50, 100, 200, 500, 1000]}
  yelp:
    models: *sampled
    schemes: {cid: {n: 20, k: 200}}
  online-retail: # Its long histories need more steps and less regularising.
    rows:
      SASRec-softmax:
        {learning_rate: 0.004, warmup: 0.3, weight_decay: 0.03, dropout: 0.1, batch_size: 128, epochs: 20}
per_study:
  transfer:
    datasets: [scientific, online-retail]
    # Stand-ins for the paper's five domains, which are far larger.
    sources: [pretrain/clothing, pretrain/health, pretrain/electronics, pretrain/books, pretrain/games]
    training:
      {width: 64, layers: 1, epochs: 12, batch_size: 128, schedule: linear, warmup: 0.15, learning_rate: 0.015,
       weight_decay: 0.3, beta2: 0.99, dropout: 0.2, adaptor_dropout: 0.3, whiten: true, temperature: 0.1,
       select_by: NDCG@10, select_seen: keep}
    models: # Those that score by a plain dot product need a lower rate.
      sasrec: &dot_product {learning_rate: 0.005, warmup: 0.3}
      zesrec: *dot_product
      s3rec_t: {<<: *dot_product, pretrain_epochs: 5, pretrain_learning_rate: 0.004}
      # It predicts 40% of the items in an epoch, so it gets 2.5 times as many.
      bert4rec: {<<: *dot_product, mask_rate: 0.4, epochs: 30, validate_every: 3}
    per_dataset:
      online-retail:
        training: {epochs: 9, learning_rate: 0.01, weight_decay: 0.03, dropout: 0, adaptor_dropout: 0, temperature: 0.07}
        models: {bert4rec: {epochs: 22}}
    pretraining:
      cowpirec: {epochs: 10, epoch_size: 3000}
      zesrec: &few_epochs
        {epochs: 3, batch_size: 256, schedule: linear, learning_rate: 0.005, dropout: 0.1, adaptor_dropout: 0.05}
      unisrec: {<<: *few_epochs, word_drop_steps: 0}
      morec: {epochs: 10, epoch_size: 300, width: 64, layers: 1, learning_rate: 0.003}
  beyond/1_protocol:
    datasets: [beauty, yelp]
  beyond/2_learned_ids:
    datasets: [beauty]
  beyond/3_leaderboard:
    datasets: [scientific, beauty, sports, online-retail, pretrain/clothing, pretrain/electronics]
    seeds: [0, 1, 2]
