# A generated shop, on a laptop. It shows the pipeline at work and says nothing about real data.
# Every model is cut short, to finish in minutes.
name: demo
datasets: [demo]
backbone: compact
seeds: [0]
schemes:
  cid: {n: 6, k: 60}
  rq-kmeans: {codes: 16}
  rq-vae: {codes: 16, steps: 90}
cid_grid: {n: [3, 6], k: [15, 60]}
models:
  caser: {epochs: 6, learning_rate: 0.01, dropout: 0.2}
  hgn: {epochs: 4, learning_rate: 0.005}
  gru4rec: {epochs: 3, learning_rate: 0.008, min_steps: 24}
  fdsa: {epochs: 3, learning_rate: 0.005, min_steps: 24, layers: 1}
  sasrec: {epochs: 5, learning_rate: 0.005, min_steps: 32, layers: 1}
  bert4rec: {epochs: 20, learning_rate: 0.002, dropout: 0, mask_rate: 0.4, min_steps: 32, validate_every: 10}
  s3rec: {epochs: 5, learning_rate: 0.003, min_steps: 32, layers: 1, dropout: 0.2, pretrain_epochs: 1}
  compact: {epochs: 5, min_steps: 24, max_token_width: 256}
  blend: {epochs: 3, min_steps: 24}
  p5: # for the tour
    checkpoint: tiny
    templates: ["After {history}"]
    max_history: 2
    epochs: 2
    validate_every: null
    batch_size: 64
    learning_rate: 0.003
per_study:
  transfer:
    sources: [demo-source]
    control_seeds: [0, 1]
    training: {width: 32, layers: 1, feed_width: 64, dropout: 0.1, epochs: 3, min_steps: 24, learning_rate: 0.005, experts: 2}
    models:
      s3rec_t: {pretrain_epochs: 1}
    pretraining:
      cowpirec: {epochs: 4, epoch_size: 32}
      zesrec: {epochs: 2, min_steps: 16, learning_rate: 0.01, dropout: 0.1}
      unisrec: {epochs: 2, min_steps: 16, learning_rate: 0.01, dropout: 0.1}
      morec: {max_steps: 3, batch_size: 4, width: 32}
