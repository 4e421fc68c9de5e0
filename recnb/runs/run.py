"""A finished run."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import numpy as numpy_files
from safetensors import torch as torch_files

from recnb.checkpoint import set_weights
from recnb.data.catalogue import new_items
from recnb.data.dataset import SPLITS, Data
from recnb.data.read import Table
from recnb.errors import RecnbError
from recnb.hardware import default_device
from recnb.ids.base import Ids
from recnb.metrics import SEEN, Seen
from recnb.models.base import Model
from recnb.models.registry import model_class
from recnb.ragged import Array
from recnb.recommending import recommend
from recnb.results.run_result import RunDescription, RunResult
from recnb.runs import folder as files
from recnb.runs import layout
from recnb.runs.spec import Spec


class Finished(RunResult):
    def __init__(self, path: Path, spec: Spec | None = None) -> None:
        self.path, self.record = path, files.read_record(path)
        self.spec = spec or files.read_spec(path)
        is_ranked = layout.RANKS in self.record["files"]
        self.rank_arrays = numpy_files.load_file(path / layout.RANKS) if is_ranked else {}

    @property
    def data(self) -> Data:
        return self.spec.data

    @cached_property
    def description(self) -> RunDescription:  # type: ignore[override]
        return self.spec.build_description()

    @cached_property
    def event_counts(self) -> dict[str, Array]:  # type: ignore[override]
        data = self.data
        item_counts = np.bincount(data.train.values, minlength=len(data.items))
        return {
            "user": data.train.lengths[data.evaluated],
            "item": item_counts[data.held_out("test")[1]],
        }


class Pretrained(Finished):
    """What `recnb.pretrain` returns. Wherever a path is wanted, it stands for its `model` folder.

    For CoWPiRec and MoRec, `AutoModel.from_pretrained` opens that folder.
    """

    def __fspath__(self) -> str:
        return str(self.path / layout.MODEL_FILES)

    __str__ = __fspath__  # transformers takes a path by its str.


class Run(Finished):
    """What `recnb.fit` and `recnb.open_run` return. Its folder, `path`, holds all that it needs."""

    def __init__(self, path: Path, spec: Spec | None = None) -> None:
        super().__init__(path, spec)
        if not self.rank_arrays:
            raise RecnbError(f"{path} holds a pre-training; give it to fit as pretrained")
        self._served = self.data

    @property
    def ids(self) -> Ids | None:
        return self.spec.ids

    @property
    def ranks(self) -> pd.DataFrame:
        """user, split, seen, rank: the target's place from 1, or inf if it is not ranked."""
        users = self.data.users[self.data.evaluated]
        parts = [
            {
                "user": users,
                "split": split,
                "seen": seen,
                "rank": self.rank_arrays[f"{split}/{seen}"],
            }
            for split in SPLITS
            for seen in SEEN
        ]
        return pd.concat(map(pd.DataFrame, parts), ignore_index=True)

    @cached_property
    def model(self) -> Model:
        spec, saved = self.spec, self.path / layout.MODEL_FILES
        with torch.random.fork_rng([]):
            model = model_class(spec.model).reopen(
                spec.data, spec.ids, spec.settings, spec.seed, saved
            )
        set_weights(model, torch_files.load_file(self.path / layout.WEIGHTS))
        return model.to(default_device()).eval()

    def recommend(
        self,
        histories: Mapping[Any, Sequence[Any]] | Sequence[Any],
        k: int = 10,
        seen: Seen = "keep",
    ) -> pd.DataFrame:
        """The `k` best next items for each user: user, rank, item, score, title.

        `histories` maps any user to item keys, oldest first. A list of the data's own users stands
        for their whole sequences. `seen="hide"` leaves out the items of a user's history.
        """
        return recommend(self.model, self._served, histories, k, seen)

    def with_items(self, catalogue: Table) -> Run:
        """This run, able to read and recommend the new items of `catalogue`; text models only.

        Its metrics and its folder stay those of the items that it was trained with.
        """
        new, wider = new_items(catalogue, self._served.items), copy.copy(self)
        wider.model = self.model.with_items(new)
        wider._served = replace(self._served, catalogue=pd.concat([self._served.catalogue, new]))
        return wider


def open_run(path: str | os.PathLike[str]) -> Run:
    """Open a run's folder, wherever it has been moved or copied."""
    return Run(Path(path).expanduser().absolute())
