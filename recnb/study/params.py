"""The params of a study: read, merged and checked before anything runs."""

from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import Field, NonNegativeInt, field_validator, model_validator

from recnb.data.prepare import LoadSettings
from recnb.data.published import PUBLISHED
from recnb.errors import RecnbError, unknown
from recnb.hub import MINILM
from recnb.ids.schemes import scheme_class
from recnb.models.registry import PRETRAINING, PRETRAININGS, model_class
from recnb.overrides import merged
from recnb.runs.batch import Executor
from recnb.settings import Settings
from recnb.study.methods import BASELINES
from recnb.study.places import find, shipped, study_of

Groups = dict[str, dict[str, Any]]


class CidGrid(Settings):
    n: list[int] = Field([10, 20], min_length=1)
    k: list[int] = Field([200, 500, 1000], min_length=1)

    def settings(self) -> list[dict[str, int]]:
        return [{"n": n, "k": k} for n in sorted(set(self.n)) for k in sorted(set(self.k))]


class Recipe(Settings):
    """The settings that may differ from one data set to the next."""

    load: dict[str, Any] = Field(default_factory=dict)
    """Settings of `recnb.load`, and `items`, the path of a catalogue."""
    schemes: Groups = Field(default_factory=dict)
    """Settings by scheme. A hybrid takes those of its parts, and then its own."""
    models: Groups = Field(default_factory=dict)
    """Settings by model."""
    rows: Groups = Field(default_factory=dict)
    """Settings by baseline, over those of its model."""
    training: dict[str, Any] = Field(default_factory=dict)
    """Settings that all models of the transfer study share."""

    cid_grid: dict[str, Any] = Field(default_factory=dict)
    """The lists `n` and `k` that the study of CID crosses."""
    baselines: list[str] = Field(list(BASELINES))
    """The rows to show beside the schemes."""
    overall_seeds: list[NonNegativeInt] | None = Field(None, min_length=1)
    """Seeds for Table 4, in place of `seeds`."""

    def grid(self) -> list[dict[str, int]]:
        return CidGrid.parse(self.cid_grid, "cid_grid").settings()

    def scheme_settings(self, scheme: str) -> dict[str, Any]:
        names = [*scheme.split("+"), scheme]
        return {key: value for name in names for key, value in self.schemes.get(name, {}).items()}

    def check(self) -> None:
        LoadSettings.parse({key: v for key, v in self.load.items() if key != "items"}, "load")
        for baseline in [*self.baselines, *self.rows]:
            if baseline not in BASELINES:
                raise unknown("baseline", baseline, BASELINES)
        for row, settings in self.rows.items():
            model_class(BASELINES[row]["model"]).Settings.parse(settings, row)
        for scheme in self.schemes:
            settings = self.scheme_settings(scheme)
            if "auto" not in (settings.get("n"), settings.get("k")):
                scheme_class(scheme).parse(settings, scheme)
        for settings in self.grid():
            scheme_class("cid").parse(settings, "cid_grid")
        model_class("sasrec_t").Settings.parse(self.training, "training")
        for model, settings in self.models.items():
            later = {"pretrained": ""} if model in PRETRAININGS else {}
            model_class(model).Settings.parse(settings | later, model)


class Params(Recipe, Executor):
    name: str = Field(min_length=1)
    """Shown under every table and figure."""
    datasets: list[str] = Field(min_length=1)
    """Names, folders or files, as `recnb.load` takes them."""
    backbone: str = "compact"
    """The model that reads the IDs."""
    seeds: list[NonNegativeInt] = Field([0], min_length=1)
    per_dataset: Groups = Field(default_factory=dict)
    """Changes to the settings of a `Recipe`, by entry of `datasets`."""
    per_study: Groups = Field(default_factory=dict)
    """Values that replace these for a folder of notebooks, or for one notebook."""

    sources: list[str] = Field(default_factory=list)
    """The data sets to pre-train on; by default, the training events of `datasets`."""
    encoder: str = MINILM
    pretraining: Groups = Field(default_factory=dict)
    """Settings by method of pre-training."""
    search: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Settings whose values the transfer study crosses for every method."""
    control_seeds: list[NonNegativeInt] = Field([0, 1, 2], min_length=1)
    word: str | None = None
    """Whose neighbours are drawn; by default, the commonest."""

    only: list[str] | None = Field(None, min_length=1)
    """The methods to compute. Any other row shows its stored result, or a gap."""
    merge: list[str] = Field(default_factory=list)
    """Other output directories, whose stored runs are reused and copied to `out`."""
    dry_run: bool = False
    """Stop each notebook at its runs, once it has noted which are missing."""
    out: str | None = None
    """The folder for results; by default figures/<name>."""

    @field_validator("datasets", "seeds", "overall_seeds", "control_seeds", "sources")
    @classmethod
    def _no_repeats(cls, values: list[Any] | None) -> list[Any] | None:
        if values and len(set(values)) < len(values):
            raise ValueError("an entry is repeated")
        return values

    @model_validator(mode="after")
    def _parts_are_valid(self) -> Self:
        if not model_class(self.backbone).reads_ids:
            raise RecnbError(f"{self.backbone} reads no IDs, so it cannot be the backbone")
        for dataset in self.per_dataset:
            if dataset not in (known := [*self.datasets, *PUBLISHED]):
                raise unknown("data set in per_dataset", dataset, known)
        for dataset in [*self.datasets, *self.per_dataset]:
            self.recipe(dataset).check()
        for method, settings in self.pretraining.items():
            model_class(method + PRETRAINING).Settings.parse(settings, method + PRETRAINING)
        for tried in ({key: value} for key, values in self.search.items() for value in values):
            model_class("sasrec_t").Settings.parse(tried, "search")
        for study in self.per_study:
            self.of_notebook(study)
        return self

    def of_notebook(self, notebook: str) -> Self:
        """With the values for the notebook's folder, and then for the notebook, in place."""
        values = self.model_dump(exclude={"per_study"})
        for name in (notebook.split("/")[0], notebook):
            values |= self.per_study.get(name, {})
        return self.parse(values, "params") if self.per_study else self

    def of_file(self, notebook: Path) -> Self:
        return self.of_notebook(f"{study_of(notebook)}/{notebook.stem}")

    def recipe(self, dataset: str) -> Recipe:
        common = self.model_dump(include=set(Recipe.model_fields))
        return Recipe.parse(merged(common, self.per_dataset.get(dataset, {})), "per_dataset")

    def execution(self) -> dict[str, Any]:
        return self.model_dump(include=set(Executor.model_fields))

    @property
    def folder(self) -> Path:
        return Path(self.out or f"figures/{self.name}")


def with_changes(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`changes` over `base`. What they change holds for every study, whatever `per_study` says."""
    values = merged(base, changes)
    if isinstance(studies := values.get("per_study"), dict) and all(
        isinstance(own, dict) for own in studies.values()
    ):
        values["per_study"] = {
            study: merged(own, {key: changes[key] for key in own.keys() & changes.keys()})
            for study, own in studies.items()
        }
    return values


def read_params(source: str) -> dict[str, Any]:
    """The values in a params file, given by its path or by the name of one in params/."""
    path = Path(source) if Path(source).is_file() else find("params", f"{source}.yaml")
    if path is None:
        raise unknown("params file", source, shipped("params", ".yaml"))
    try:
        values = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise RecnbError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise RecnbError(f"{path} must hold lines of the form 'key: value'")
    if (base := values.pop("extends", None)) in (source, path.stem):
        raise RecnbError(f"{path} extends itself")
    return merged(read_params(str(base)) if base else {}, {"name": path.stem, **values})
