"""A run that a notebook asks for, and the stored result that can stand in for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from recnb.data.dataset import Data
from recnb.ids.base import Ids
from recnb.results.storage import StoredRun
from recnb.runs.folder import folder_of
from recnb.runs.run import Run
from recnb.runs.spec import Spec


@dataclass(frozen=True, eq=False)
class RunRequest:
    """A run that a notebook asks for."""

    spec: Spec
    pretraining: Spec | None = None
    """What it starts from. `spec` is then provisional, as its key depends on those weights."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """With `pretraining`: the arguments of `recnb.fit`, except `pretrained`."""

    @property
    def lookup_key(self) -> str:
        """Identifies the result without any training: the run's key, if that is known."""
        return self.spec.compute_key_after(self.pretraining) if self.pretraining else self.spec.key

    def resolve_spec(self) -> Spec:
        """The final spec, once any pre-training is finished."""
        if self.pretraining is None:
            return self.spec
        return Spec.of(**self.arguments, pretrained=folder_of(self.pretraining))


class ReusedRun(Run):
    """A stored result. It is trained again, or read from the cache, once its weights are needed."""

    def __init__(self, stored: StoredRun, request: RunRequest, train: Callable[[], Run]) -> None:
        self.record, self.description = stored.record, stored.description
        self.rank_arrays, self.is_outdated = stored.rank_arrays, stored.is_outdated
        self._request, self._served, self._train = request, request.spec.data, train

    @property
    def data(self) -> Data:
        return self._request.spec.data

    @property
    def ids(self) -> Ids | None:
        return self._request.spec.ids

    @cached_property
    def _trained(self) -> Run:
        return self._train()

    @property
    def spec(self) -> Spec:  # type: ignore[override]
        return self._trained.spec if self._request.pretraining else self._request.spec

    @property
    def path(self) -> Path:  # type: ignore[override]
        return self._trained.path
