# The params `paper`, with what the authors' code did where it differs from their text.
extends: paper
name: authors
schemes:
  sid: {order: file, ties: file}
  cid: {tokens: per-cluster}
  semid+cid: {cid_first: true}
models:
  # Each of their two GPUs trained its own model on half of each of 20 epochs: 205,340 steps on Beauty.
  p5: {max_tokens: 10, batch_size: 64, epochs: 10}
pretraining:
  cowpirec: {softmax_over: text, train_graph_layer: false}
