"""RecTools' SASRec, in its own environment: validation HR@10 after some seconds of training."""

import json
import sys

import pandas as pd
import torch
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

events, seconds = pd.read_csv(sys.argv[1]), float(sys.argv[2])
train, valid = (events[events.split == split] for split in ("train", "valid"))
log = {"user_id": train.user, "item_id": train.item, "weight": 1.0}
dataset = Dataset.construct(pd.DataFrame(log | {"datetime": pd.to_datetime(train.index, unit="s")}))


def trainer():
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(max_time={"seconds": seconds}, max_epochs=-1, accelerator="cpu", **quiet)


torch.manual_seed(0)
shape = {"n_blocks": 2, "n_heads": 2, "n_factors": 64, "session_max_len": 50}
model = SASRecModel(**shape, lr=float(sys.argv[3]), get_trainer_func=trainer).fit(dataset)
lists = model.recommend(
    valid.user, dataset, 10, filter_viewed=False, on_unsupported_targets="ignore"
)
hits = lists.merge(valid, left_on=["user_id", "item_id"], right_on=["user", "item"])
steps, parameters = model.fit_trainer.global_step, model.torch_model.parameters()
facts = {"HR@10": len(hits) / len(valid), "steps": steps}
print(json.dumps(facts | {"parameters": sum(p.numel() for p in parameters)}))
