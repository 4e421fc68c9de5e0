"""The format of a run's folder. It holds JSON and safetensors only, so opening it runs no code."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.numpy import load_file, save_file

from recnb.data.dataset import Data
from recnb.errors import RecnbError
from recnb.files import atomically, cache_folder, checksum, write_text
from recnb.ids.base import Ids, Token
from recnb.models.registry import model_class
from recnb.ragged import Array, Ragged
from recnb.runs.layout import INPUT_ARRAYS, INPUTS, MODEL_FILES, RANKS, RECORD, WEIGHTS
from recnb.runs.spec import Spec

FORMAT = 1


def folder_of(spec: Spec) -> Path:
    return cache_folder(spec.key)


def write_arrays(path: Path, arrays: dict[str, Array]) -> None:
    with atomically(path) as partial:
        save_file(arrays, partial)


def write_spec(spec: Spec, folder: Path) -> None:
    data, ids = spec.data, spec.ids
    arrays = {"events": data.sequences.values, "event_offsets": data.sequences.offsets}
    optional = {"times": data.times, "tested": data.tested}
    arrays |= {name: values for name, values in optional.items() if values is not None}
    if ids:
        arrays |= {"tokens": ids.tokens.values, "token_offsets": ids.tokens.offsets}
    write_arrays(folder / INPUT_ARRAYS, arrays)
    fields = data.catalogue.astype(object).where(data.catalogue.notna(), None)
    inputs = {
        "model": spec.model,
        "settings": spec.settings.model_dump(),
        "seed": spec.seed,
        "data": data.name,
        "users": data.users.tolist(),
        "items": data.items.tolist(),
        "fields": fields.to_dict("list"),
        "dropped": data.dropped,
        "ids": ids and {"scheme": ids.scheme, "settings": ids.settings, "tokens": ids.vocabulary},
    }
    write_text(folder / INPUTS, json.dumps(inputs))


def read_spec(folder: Path) -> Spec:
    inputs, arrays = json.loads((folder / INPUTS).read_bytes()), load_file(folder / INPUT_ARRAYS)
    data = Data(
        name=inputs["data"],
        users=pd.Index(inputs["users"], name="user"),
        catalogue=pd.DataFrame(inputs["fields"], index=pd.Index(inputs["items"], name="item")),
        sequences=Ragged(arrays["events"], arrays["event_offsets"]),
        times=arrays.get("times"),
        dropped=inputs["dropped"],
        tested=arrays.get("tested"),
    )
    ids = inputs["ids"] and Ids(
        scheme=inputs["ids"]["scheme"],
        settings=inputs["ids"]["settings"],
        items=data.items,
        tokens=Ragged(arrays["tokens"], arrays["token_offsets"]),
        vocabulary=[Token(*token) for token in inputs["ids"]["tokens"]],
        source=data.train_digest,
    )
    settings = model_class(inputs["model"]).Settings.parse(inputs["settings"], inputs["model"])
    return Spec(data, ids, inputs["model"], settings, inputs["seed"])


def write_record(folder: Path, facts: dict[str, Any]) -> None:
    paths = [folder / name for name in (INPUTS, INPUT_ARRAYS, WEIGHTS, RANKS)]
    paths += sorted((folder / MODEL_FILES).glob("*"))
    files = {
        path.relative_to(folder).as_posix(): checksum(path) for path in paths if path.is_file()
    }
    write_text(folder / RECORD, json.dumps({"format": FORMAT, **facts, "files": files}, indent=1))


def read_record(folder: Path) -> dict[str, Any]:
    """The facts of a finished, undamaged run."""
    if not (folder / RECORD).is_file():
        raise RecnbError(f"{folder} holds no finished run: it has no {RECORD}")
    try:
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        version, files = int(record["format"]), dict(record["files"])
    except ValueError, KeyError, TypeError:
        raise RecnbError(f"the run in {folder} is damaged: {RECORD} cannot be read") from None
    if version > FORMAT:
        raise RecnbError(f"the run in {folder} has format {version}; upgrade recnb to open it")
    for name, expected in files.items():
        if not (folder / name).is_file() or checksum(folder / name) != expected:
            raise RecnbError(f"the run in {folder} is damaged: {name} is missing or has changed")
    return record


def is_finished(folder: Path) -> bool:
    try:
        read_record(folder)
    except RecnbError:
        return False
    return True
