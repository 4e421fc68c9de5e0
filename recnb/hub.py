"""Files of pre-trained models, from a folder or from the Hugging Face Hub."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator
lazy from huggingface_hub import snapshot_download
lazy from huggingface_hub.utils.tqdm import disable_progress_bars

from recnb.errors import RecnbError
from recnb.files import checksum

T5_SMALL = "google-t5/t5-small"
BERT = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

ModelName = Annotated[
    str, BeforeValidator(lambda name: os.fspath(name) if isinstance(name, os.PathLike) else name)
]
"""A setting that takes a Hub name, a folder, or what `recnb.pretrain` returned."""


def model_folder(model: str, weights: bool = False) -> Path:
    """A folder with the config and tokenizer of `model` and, if asked for, its weights."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        folder = _download(model, weights)
    if weights and not any(folder.glob("*.safetensors")):
        raise RecnbError(f"{model} has no weights in safetensors form; other forms can run code")
    return folder


def checksums(folder: Path, weights: bool) -> list[str]:
    """Of the files that decide what a model computes."""
    patterns = ["config.json", "tokenizer.json"] + ["model*.safetensors"] * weights
    return [checksum(path) for pattern in patterns for path in sorted(folder.glob(pattern))]


@cache
def _download(model: str, weights: bool) -> Path:
    """Without a network, the Hub's client answers from its cache."""
    patterns = ["config.json", "*token*.json", "spiece.model", "vocab.txt"] + [
        "model*.safetensors*"
    ] * weights
    try:
        with disable_progress_bars():
            return Path(snapshot_download(model, allow_patterns=patterns, ignore_patterns="*/*"))
    except Exception as error:
        cause = str(error).strip().splitlines()[0]
        raise RecnbError(f"{model!r} is no folder, and the Hub did not give it: {cause}") from None
