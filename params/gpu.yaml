# The real backbones on one GPU, a night for each paper: `paper` with one seed and less training.
extends: paper
name: gpu
seeds: [0]
models:
  # 5.1 million samples. In the authors' logs on Beauty, validation peaks after 4 to 7 million.
  # They used 64 to 128 samples a step at 0.001; Adam's rate grows with the root of the batch size.
  p5: {max_steps: 20000, batch_size: 256, learning_rate: 0.0025, compile: true}
per_study:
  transfer:
    control_seeds: [0, 1]
    search: {learning_rate: [0.0003, 0.003], width: [300]}
    models:
      s3rec_t: {pretrain_epochs: 20}
    pretraining:
      zesrec: {epochs: 30}
      unisrec: {epochs: 30}
      morec: {epochs: 1}
