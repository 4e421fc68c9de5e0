# The papers' settings: P5 on t5-small and CoWPiRec on bert-base-uncased, one run on each GPU.
name: paper
datasets: [sports, beauty, yelp]
backbone: p5
seeds: [0, 1, 2]
encoder: google-bert/bert-base-uncased
models:
  s3rec: {prefixes: all}
  p5:
    checkpoint: google-t5/t5-small
    epochs: 20
    batch_size: 128
    learning_rate: 0.001
    max_history: 20
    beam_width: 20
per_dataset: # the paper's N and k
  sports:
    schemes: {cid: {n: 20, k: 500}}
  beauty:
    schemes: {cid: {n: 10, k: 500}}
    cid_grid: {n: [10, 20, 30], k: [50, 100, 200, 500, 1000]}
  yelp:
    schemes: {cid: {n: 20, k: 200}}
per_study:
  transfer:
    datasets: [scientific, pantry, instruments, arts, office, online-retail]
    sources: [food, home, cds, kindle, movies]
    seeds: [0]
    training: # Office has more items than a full softmax takes by default.
      {width: 300, feed_width: 256, epochs: 300, select_by: NDCG@10, select_seen: keep, full_softmax_up_to: 100000,
       min_steps: 1}
    per_dataset: # A batch counts histories. These hold the paper's 2,048 targets on average.
      scientific: {training: {batch_size: 507}}
      pantry: {training: {batch_size: 308}}
      instruments: {training: {batch_size: 382}}
      arts: {training: {batch_size: 361}}
      office: {training: {batch_size: 424}}
      online-retail: {training: {batch_size: 89}}
    models:
      s3rec_t: {prefixes: all, pretrain_batch_size: 1024, pretrain_epochs: 300}
    search: {learning_rate: [0.0003, 0.001, 0.003, 0.01], width: [64, 128, 300]}
  beyond/1_protocol:
    datasets: [beauty, yelp]
  beyond/2_learned_ids:
    datasets: [beauty]
  beyond/3_leaderboard:
    datasets: [scientific, beauty, sports, online-retail]
