"""Everything that determines a run, and the key made from it."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

from recnb.code import code_digest
from recnb.data.dataset import Data
from recnb.data.read import Table
from recnb.data.sources import load
from recnb.digest import digest
from recnb.errors import RecnbError
from recnb.evaluation import DEEPEST_CUTOFF
from recnb.hardware import default_device
from recnb.ids.base import Ids
from recnb.ids.schemes import OwnScheme, index, scheme_class
from recnb.models.base import Model, ModelSettings
from recnb.models.registry import DEFAULT_BACKBONE, DEFAULT_MODEL, model_class
from recnb.models.workload import Workload
from recnb.results.run_result import RunDescription

DEFAULT_SCHEME = "cid+iid"


def split_settings(scheme: object, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of a named scheme, and the rest."""
    names = scheme_class(scheme).model_fields if isinstance(scheme, str) else {}
    own = {name: value for name, value in given.items() if name in names}
    return own, {name: value for name, value in given.items() if name not in names}


def make_portable(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` with each absolute path cut to its last two parts, such as "<run key>/model"."""
    return {
        name: "/".join(Path(value).parts[-2:])
        if isinstance(value, str) and Path(value).is_absolute()
        else value
        for name, value in settings.items()
    }


@dataclass(frozen=True, eq=False)
class Spec:
    data: Data
    ids: Ids | None
    model: str
    settings: ModelSettings
    seed: int

    @classmethod
    def of(
        cls,
        data: Data | Table,
        model: str | None = None,
        *,
        scheme: str | Ids | OwnScheme | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> Spec:
        """Check the arguments of `fit`. Settings of a named scheme may stand among the model's."""
        if not isinstance(seed, Integral) or not 0 <= seed < 2**63:
            raise RecnbError(f"seed must be a whole number from 0 up, not {seed!r}")
        model = model or (DEFAULT_MODEL if scheme is None else DEFAULT_BACKBONE)
        if model_class(model).reads_ids:
            scheme = DEFAULT_SCHEME if scheme is None else scheme
        elif scheme is not None:
            raise RecnbError(f"{model} reads no IDs, so it takes no scheme")
        for_scheme, settings = split_settings(scheme, settings)
        parsed = model_class(model).parse_settings(settings, model)
        if not isinstance(data, Data):
            data = load(data)
        model_class(model).check(data)
        ids = scheme if isinstance(scheme, Ids | None) else index(data, scheme, **for_scheme)
        if ids and ids.source != data.train_digest:
            raise RecnbError(f"these IDs were built on other data than {data.name}; index it anew")
        return cls(data, ids, model, parsed, int(seed))

    def __str__(self) -> str:
        scheme = f" with {self.ids.scheme}" if self.ids else ""
        return f"{self.model}{scheme} on {self.data.name}"

    @property
    def code_digest(self) -> str:
        return code_digest(model_class(self.model).__module__, "recnb.training")

    def _compute_key(self, external_inputs: dict[str, Any]) -> str:
        settings = self.settings.model_dump() | external_inputs
        ids = self.ids and self.ids.digest
        return digest(self.model, settings, self.seed, self.data.digest, ids, self.code_digest)

    @cached_property
    def key(self) -> str:
        """The same on every machine: `precision="auto"` counts as such, whatever it resolves to."""
        return self._compute_key(model_class(self.model).outside_inputs(self.settings, self.data))

    def compute_key_after(self, pretraining: Spec) -> str:
        """A key that names the pre-training by its own key, and not by its weights."""
        return self._compute_key({"pretrained": pretraining.key})

    def compute_configuration(self, pretraining: Spec | None = None) -> str:
        """A digest of what was requested, without the seed, the code and computed inputs."""
        settings = make_portable(self.settings.model_dump(exclude_defaults=True))
        ids = self.ids and (
            self.ids.digest
            if self.ids.scheme == "own"
            else [self.ids.scheme, make_portable(self.ids.settings)]
        )
        source = pretraining and pretraining.compute_configuration()
        return digest(self.model, settings, self.data.digest, ids, source)

    @cached_property
    def workload(self) -> Workload:
        return model_class(self.model).estimate_workload(self.data, self.ids, self.settings)

    def build_description(self) -> RunDescription:
        data, ids = self.data, self.ids
        beam_width = getattr(self.settings, "beam_width", None)
        return RunDescription(
            dataset=data.name,
            data_digest=data.digest,
            counts=list(data.counts),
            is_leave_one_out=data.tested is None,
            model=self.model,
            settings=make_portable(self.settings.model_dump()),
            seed=self.seed,
            scheme=ids.scheme if ids else None,
            scheme_settings=make_portable(ids.settings) if ids else {},
            mean_id_length=ids.mean_length if ids else None,
            max_rank=beam_width and max(beam_width, DEEPEST_CUTOFF),
            configuration=self.compute_configuration(),
            code_digest=self.code_digest,
        )

    def build(self) -> Model:
        """The untrained model on the default device. Its weights follow torch's current seed."""
        model = model_class(self.model)(self.data, self.ids, self.settings, self.seed)
        return model.to(default_device())
