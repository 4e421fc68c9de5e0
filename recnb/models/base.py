"""What the training loop and the evaluator ask of every model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from threading import RLock
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor, nn

from recnb.data.dataset import Data
from recnb.errors import RecnbError
from recnb.hardware import Precision, autocast, compute_dtype
from recnb.ids.base import Ids
from recnb.metrics import Seen
from recnb.models.workload import Workload, count_scored_items, count_sequence_workload
from recnb.ragged import Array, Ragged
from recnb.settings import Settings

Metric = Literal["HR@5", "HR@10", "NDCG@5", "NDCG@10", "NDCG@20"]
_KEEPING = RLock()


class ModelSettings(Settings):
    precision: Precision = "auto"
    """`auto` computes in bf16 where the hardware has it."""
    threads: int | None = Field(1, ge=1)
    """CPU threads that train; None takes all that are free. Their number affects rounding."""


class TrainSettings(ModelSettings):
    """What the training loop reads. Each model extends it and sets its own defaults."""

    epochs: int = Field(20, ge=1)
    max_steps: int | None = Field(None, ge=1)
    """Ends training, and its schedule, after this many steps."""
    batch_size: int = Field(256, ge=1)
    min_steps: int = Field(48, ge=1)
    """On small data, batches shrink until an epoch has this many."""
    max_epoch_steps: int | None = Field(None, ge=1)
    """On large data, batches grow until an epoch has no more, as each step updates every item."""
    learning_rate: float = Field(1e-3, gt=0)
    """The peak rate."""
    schedule: Literal["linear", "constant"] = "linear"
    warmup: float = Field(0.05, ge=0, lt=1)
    """The share of steps over which a linear schedule rises, before it falls to 0."""
    weight_decay: float = Field(0.0, ge=0)
    decoupled_decay: bool = True
    """AdamW's weight decay; otherwise Adam's, which is an L2 penalty."""
    beta2: float = Field(0.999, ge=0, lt=1)
    """Adam's decay of the second moment."""
    epsilon: float = Field(1e-8, gt=0)
    """Adam's ε."""
    clip: float | None = Field(None, gt=0)
    """The largest gradient norm."""
    validate_every: int | None = Field(1, ge=1)
    """Epochs between validations. The best weights are kept; with None, the last."""
    select_by: Metric = "HR@10"
    select_seen: Seen = "keep"
    patience: int | None = Field(None, ge=1)
    """Stop after this many validations without a better score."""


CompiledStep = Callable[[Any], Tensor]
"""From a batch to its loss. It also sets every parameter's `grad`."""


class Model(nn.Module):
    Settings: ClassVar[type[ModelSettings]]
    """With `TrainSettings`, the model goes through the training loop."""
    reads_ids: ClassVar[bool] = True
    recommends: ClassVar[bool] = True
    """False for a pre-training, whose result is what `save_files` writes."""
    exact: ClassVar[bool] = True
    """Whether `scores` covers the whole catalogue, so that one pass serves both seen-item rules."""

    settings: Any
    _kept: Tensor | None = None

    def __init__(self, data: Data, ids: Ids | None, settings: ModelSettings, seed: int) -> None:
        """Build from the catalogue, the IDs and `data.train`; never from held-out items."""
        super().__init__()
        self.settings = settings

    @classmethod
    def check(cls, data: Data) -> None:
        """Raise `MissingInput` if `data` lacks what the model needs."""

    @classmethod
    def parse_settings(cls, values: dict[str, Any], name: str) -> Any:
        return cls.Settings.parse(values, name)

    @classmethod
    def outside_inputs(cls, settings: Any, data: Data) -> dict[str, Any]:
        """For each setting that names files, their checksums, which replace it in the run's key."""
        return {}

    @classmethod
    def estimate_workload(cls, data: Data, ids: Any, settings: Any) -> Workload:
        """The size of the run, for time estimates and for sharing a GPU."""
        if not isinstance(settings, TrainSettings) or not hasattr(settings, "width"):
            return Workload()
        return count_sequence_workload(data, settings, count_scored_items(data, settings))

    def save_files(self, folder: Path) -> None:
        """Write whatever `reopen` needs besides the weights."""

    @classmethod
    def reopen(cls, data: Data, ids: Any, settings: Any, seed: int, folder: Path) -> Self:
        """A model of the saved shape, ready for the saved weights."""
        return cls(data, ids, settings, seed)

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @property
    def trains(self) -> bool:
        """Whether the training loop takes steps with it, after any `pretraining`."""
        return isinstance(self.settings, TrainSettings)

    def with_items(self, catalogue: pd.DataFrame) -> Self:
        """A copy that also scores new items, which are numbered after the old."""
        raise RecnbError("only a model that knows items by their text alone can take new ones")

    def pretraining(self, data: Data) -> Model | None:
        """A model to train first, which shares parameters with this one."""
        return None

    def batches(self, rng: np.random.Generator) -> Sequence[Any]:
        """One epoch's batches, as many in every epoch, drawn with `rng` alone."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def build_compiled_step(
        self, epochs: Iterable[Sequence[Any]], step_count: int
    ) -> CompiledStep | None:
        """A faster equivalent of `loss` and its backward pass, for the batches of `epochs`.

        It is called for the same batches as `loss` would be, and has dropout only in training
        mode. The training loop compares the two before it uses the compiled one.
        """
        return None

    def computing(self, cache_enabled: bool | None = None) -> torch.autocast:
        """A context in which products have the precision of the settings."""
        return autocast(
            compute_dtype(self.settings.precision, self.device), self.device, cache_enabled
        )

    def calibrate(self, data: Data) -> None:
        """Set what is chosen on validation once training is over."""

    def learning_rate(self, name: str) -> float:
        """The peak rate of a parameter."""
        return float(self.settings.learning_rate)

    def decays(self, name: str, parameter: Tensor) -> bool:
        """Whether weight decay applies to a parameter."""
        return parameter.ndim > 1

    def kept(self, table: Callable[[], Tensor]) -> Tensor:
        """The one table that `scores` needs in every call, computed once until the mode is set."""
        with _KEEPING:
            if self._kept is None:
                self._kept = table().detach()
            return self._kept

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def scores(
        self, histories: Ragged, users: Array, k: int, seen: Seen
    ) -> Iterator[tuple[Array, Tensor]]:
        """Rows of `histories`, a chunk at a time, with their scores for every item.

        `users` numbers the owners of the histories, with -1 for a stranger. A model that searches
        scores at least `k` items that `seen` allows and gives the rest -inf. Exact models can
        ignore both, as the caller hides seen items.
        """
        raise NotImplementedError

    def scores_for_ranks(
        self, histories: Ragged, users: Array, k: int, seen: Seen, targets: Array
    ) -> Iterator[tuple[Array, Tensor]]:
        """`scores`, except that a search may give up on a user once their target is out of it."""
        return self.scores(histories, users, k, seen)
