"""A Hugging Face text encoder that spends next to nothing on padding."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
lazy import transformers

from recnb.errors import RecnbError
from recnb.hub import BERT, MINILM, ModelName, checksums, model_folder
from recnb.models.attention import LengthGroups
from recnb.models.tensors import lookup, tensor
from recnb.ragged import Array, Ragged
from recnb.settings import Settings

Pooling = Literal["cls", "mean"]
TINY = "tiny"
"""Names a two-layer BERT with random weights, for demonstrations and tests."""
TINY_SHAPE = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "initializer_range": 0.2,  # At BERT's 0.02, all texts would get nearly the same vector.
}
LONGEST_PIECE = 50
"""Characters. A text is cut before it is tokenised, so that a huge one costs nothing."""


class EncoderSettings(Settings):
    encoder: ModelName = BERT
    """An encoder like BERT, by Hub name or folder. `tiny` is a small one with random weights."""


def _folder(name: str, weights: bool) -> Path:
    return model_folder(MINILM) if name == TINY else model_folder(name, weights)


def encoder_checksums(name: str) -> list[str]:
    return [TINY] * (name == TINY) + checksums(_folder(name, True), weights=name != TINY)


def count_layer_weights(name: str) -> int:
    """The weights of the encoder's dense layers."""
    config: dict[str, Any] = TINY_SHAPE
    if name != TINY:
        config = transformers.AutoConfig.from_pretrained(_folder(name, False)).to_dict()
    width = config.get("hidden_size", 768)
    return int(config.get("num_hidden_layers", 12) * 12 * width**2)


def estimate_token_counts(texts: Sequence[str], max_length: int) -> Array:
    """Without tokenising: a token for every four characters, and the two special tokens."""
    return np.minimum(np.fromiter(map(len, texts), int) / 4 + 2, max_length)


@cache
def _tokenizer(folder: Path) -> Any:
    if not any((folder / name).is_file() for name in ("tokenizer.json", "vocab.txt")):
        raise RecnbError(f"{folder} has no tokenizer; save one there with save_pretrained")
    return transformers.AutoTokenizer.from_pretrained(folder)


def tokenizer_of(name: str) -> Any:
    return _tokenizer(_folder(name, False))


def tokenize(name: str, texts: Sequence[str], length: int, framed: bool = True) -> Ragged:
    """At most `length` pieces of each text, the opening and closing marks included if `framed`."""
    tokenizer, rows = tokenizer_of(name), []
    for start in range(0, len(texts), 4096):
        rows += tokenizer(
            [text[: length * LONGEST_PIECE] for text in texts[start : start + 4096]],
            add_special_tokens=framed,
            truncation=True,
            max_length=min(length, tokenizer.model_max_length),
            split_special_tokens=True,
        )["input_ids"]
    return Ragged.from_lists(rows)


class TextEncoder(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokenizer = tokenizer_of(name)
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        # Weights that a checkpoint lacks, such as a pooler's, must not depend on the run's seed.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            if name == TINY:
                self.network = transformers.BertModel(transformers.BertConfig.from_dict(TINY_SHAPE))
            else:
                self.network = transformers.AutoModel.from_pretrained(
                    _folder(name, True), dtype=torch.float32, use_safetensors=True
                )
        config = self.network.config
        if getattr(config, "is_encoder_decoder", False) or self.tokenizer.mask_token_id is None:
            raise RecnbError(f"{name} is a {config.model_type} model, not an encoder like BERT")
        self.width: int = config.hidden_size
        self.train()  # transformers loads a model with its dropout off.

    @property
    def embeddings(self) -> Tensor:
        """The input vector of every piece."""
        return self.network.get_input_embeddings().weight

    def forward(self, pieces: Ragged) -> Tensor:
        """The last layer's state at every piece. Texts of like length run together."""
        groups = LengthGroups.by_length(pieces.lengths, self.embeddings.device, 1.6)
        vectors = groups.spread(lookup(self.embeddings, pieces.values))
        states = [
            self.network(inputs_embeds=part, attention_mask=mask[:, 0, 0] == 0).last_hidden_state
            for part, mask in zip(vectors, groups.key_masks(), strict=True)
        ]
        return groups.pack(states)

    def pooled(self, pieces: Ragged) -> dict[Pooling, Tensor]:
        """Each text's first state, and the mean of its states."""
        states = self(pieces).float()
        sums = states.new_zeros(len(pieces), self.width)
        sums = sums.index_add(0, tensor(pieces.rows, states), states)
        counts = tensor(pieces.lengths[:, None].astype(np.float32), states)
        return {"cls": lookup(states, pieces.starts), "mean": sums / counts}

    def save(self, folder: Path) -> None:
        """As a folder that `AutoModel` and `AutoTokenizer` open."""
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
