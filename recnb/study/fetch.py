"""Downloading what the notebooks will need, for machines without internet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from recnb.data.sources import load
from recnb.hub import MINILM, T5_SMALL, model_folder
from recnb.models.registry import model_class
from recnb.study.params import Params
from recnb.study.places import study_of

TOKENIZER_OF_TINY = {"checkpoint": T5_SMALL, "encoder": MINILM}


def _models(params: Params, study: str) -> Iterator[tuple[str, bool]]:
    """Each Hub model that the params name or imply, and whether its weights are needed."""
    yield T5_SMALL, False
    named = [{"encoder": params.encoder}, *params.pretraining.values()] * (study != "indexing")
    implied: dict[str, dict[str, str]] = {params.backbone: {}} | (
        {"blend": {}} if study == "beyond" else {}
    )
    for dataset in params.datasets:
        recipe = params.recipe(dataset)
        named += recipe.schemes.values()
        for model, own in (implied | recipe.models).items():
            fields = model_class(model).Settings.model_fields if model in implied else {}
            named.append({name: field.default for name, field in fields.items()} | own)
    for settings in named:
        if "tokenizer" in settings:
            yield settings["tokenizer"], False
        for key in settings.keys() & TOKENIZER_OF_TINY:
            tiny = settings[key] == "tiny"
            yield TOKENIZER_OF_TINY[key] if tiny else settings[key], not tiny


def fetch_all(notebooks: Sequence[Path], params: Params) -> Iterator[str]:
    """A line for each data set and model, once it is here."""
    datasets: dict[str, dict[str, Any]] = {}
    models: dict[str, bool] = {}
    for notebook in notebooks:
        own = params.of_file(notebook)
        datasets |= {name: own.recipe(name).load for name in own.datasets}
        datasets |= {name: {} for name in own.sources}
        for name, weights in _models(own, study_of(notebook) or "indexing"):
            models[name] = weights or models.get(name, False)
    for name, settings in datasets.items():
        yield f"{name}: {len(load(name, **settings).sequences.values):,} events"
    for name, weights in models.items():
        yield f"{name}: {model_folder(name, weights)}"
