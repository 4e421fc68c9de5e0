"""Getting a T5 and its tokenizer, and fitting its embeddings to a scheme's tokens."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from recnb.errors import RecnbError
from recnb.hub import T5_SMALL, model_folder

TINY = "tiny"
"""Names a two-layer T5 with random weights, for demonstrations and tests."""
TINY_CONFIG = {
    "model_type": "t5",
    "vocab_size": 2,
    "dropout_rate": 0.0,
    "d_model": 64,
    "d_kv": 16,
    "d_ff": 128,
    "num_layers": 2,
    "num_heads": 4,
}


def read_config(checkpoint: str | Path) -> Any:
    values: dict[str, Any] = TINY_CONFIG
    if checkpoint != TINY:
        values, _ = transformers.PretrainedConfig.get_config_dict(model_folder(str(checkpoint)))
    if values.get("model_type") != "t5":
        raise RecnbError(
            f"{checkpoint} is not a T5 checkpoint: its model_type is {values.get('model_type')!r}"
        )
    return transformers.T5Config.from_dict({"decoder_start_token_id": 0} | values)


def read_tokenizer(checkpoint: str | Path) -> Any:
    folder = model_folder(T5_SMALL if checkpoint == TINY else str(checkpoint))
    if not any((folder / name).is_file() for name in ("tokenizer.json", "spiece.model")):
        raise RecnbError(f"{checkpoint} has no tokenizer; save one there with save_pretrained")
    return transformers.T5Tokenizer.from_pretrained(folder)


def read_t5(checkpoint: str) -> Any:
    config = read_config(checkpoint)
    if checkpoint == TINY:
        return transformers.T5ForConditionalGeneration(config)
    transformers.logging.disable_progress_bar()
    return transformers.T5ForConditionalGeneration.from_pretrained(
        model_folder(checkpoint, weights=True),
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
    )


def is_tied(t5: Any) -> bool:
    """The config's flag is not to be trusted: transformers forces it to True."""
    return torch.equal(t5.lm_head.weight, t5.shared.weight)


@torch.no_grad()
def fit_vocabulary(t5: Any, kept: int, size: int, tied: bool) -> None:
    """Keep the first `kept` rows and draw the others as transformers 4.26 did on resizing."""

    def resized(rows: torch.Tensor, new: torch.Tensor) -> nn.Parameter:
        count = min(kept, len(rows))
        return nn.Parameter(torch.cat([rows[:count], new[count:].to(rows)]))

    embeddings = resized(t5.shared.weight, torch.randn(size, t5.model_dim))
    head = embeddings if tied else resized(t5.lm_head.weight, nn.Linear(t5.model_dim, size).weight)
    for table in (t5.shared, t5.encoder.embed_tokens, t5.decoder.embed_tokens):
        table.weight, table.num_embeddings = embeddings, size
    t5.lm_head.weight, t5.lm_head.out_features, t5.config.vocab_size = head, size, size


def number_pieces(tokenizer: Any) -> list[int]:
    """The pieces of the numbers below 50,000, alone or after `item_`, less those of the prefix."""
    texts = [
        " ".join(f"{n} item_{n}" for n in range(start, start + 1000))
        for start in range(0, 50_000, 1000)
    ]
    used = set().union(*tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"])
    return sorted(used - set(tokenizer.convert_tokens_to_ids(["▁", "▁item", "_"])))
