"""The names of the files in a run's folder."""

INPUTS, INPUT_ARRAYS = "inputs.json", "inputs.safetensors"
WEIGHTS, RANKS = "weights.safetensors", "ranks.safetensors"
MODEL_FILES = "model"
RECORD = "run.json"
"""Written last, with a checksum of each other file: a run is finished when this one holds."""
CHECKPOINT, LOG, LOCK = "checkpoint.safetensors", "train.log", "lock"
