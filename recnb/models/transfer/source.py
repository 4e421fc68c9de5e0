"""What a pre-training hands to the models that start from it, and the form of its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from recnb.data.dataset import Data
from recnb.errors import RecnbError
from recnb.files import checksum, write_text
from recnb.models.base import Model, TrainSettings
from recnb.text.encoder import EncoderSettings, Pooling, TextEncoder, encoder_checksums
from recnb.text.texts import require_text

FORMAT = 1
FACTS, NETWORK = "pretrained.json", "network.safetensors"


class PretrainSettings(TrainSettings, EncoderSettings):
    validate_every: int | None = Field(None, ge=1)
    epoch_size: int | None = Field(None, ge=1)
    """The items or histories that an epoch draws; by default, all."""


class ReadsText(Model):
    """A model that cannot do without the items' texts and an encoder for them."""

    @classmethod
    def check(cls, data: Data) -> None:
        require_text(data, "a text model" if cls.recommends else "pre-training")

    @classmethod
    def outside_inputs(cls, settings: Any, data: Data) -> dict[str, Any]:
        return {"encoder": encoder_checksums(settings.encoder)}


class Pretraining(ReadsText):
    """A model whose result is the folder that `save_files` writes."""

    reads_ids = False
    recommends = False


def save_source(
    folder: Path,
    method: str,
    encoder: TextEncoder | str,
    pooling: Pooling = "cls",
    network: nn.Module | None = None,
    shape: dict[str, Any] | None = None,
) -> None:
    """An encoder that was trained is saved; one that was not is named."""
    facts = {"format": FORMAT, "method": method, "pooling": pooling, "shape": shape or {}}
    write_text(
        folder / FACTS,
        json.dumps(facts | {"encoder": encoder if isinstance(encoder, str) else None}),
    )
    if not isinstance(encoder, str):
        encoder.save(folder)
    if network is not None:
        save_file(network.state_dict(), folder / NETWORK)


@dataclass(frozen=True)
class Source:
    folder: Path
    method: str
    encoder: str
    pooling: Pooling
    shape: dict[str, Any]
    """The settings that its network was built with."""

    @classmethod
    def open(cls, path: str) -> Source:
        """From its own folder, or from that of the run that made it."""
        root = Path(path).expanduser()
        folder = next((f for f in (root, root / "model") if (f / FACTS).is_file()), None)
        if folder is None:
            raise RecnbError(f"{path} holds no result of recnb.pretrain: it has no {FACTS}")
        facts = json.loads((folder / FACTS).read_bytes())
        if facts["format"] > FORMAT:
            raise RecnbError(f"{path} has format {facts['format']}; upgrade recnb to open it")
        encoder = facts["encoder"] or str(folder)
        return cls(folder, facts["method"], encoder, facts["pooling"], facts["shape"])

    def weights(self) -> dict[str, Tensor]:
        return load_file(self.folder / NETWORK)

    def checksums(self) -> list[str]:
        own = [self.folder / name for name in (FACTS, NETWORK)]
        return [checksum(path) for path in own if path.is_file()]
