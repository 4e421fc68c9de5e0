"""A vector for each item's text, computed once and cached."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from recnb.code import code_digest
from recnb.digest import digest
from recnb.files import cached_arrays
from recnb.hardware import default_device
from recnb.ragged import Array
from recnb.text.encoder import Pooling, TextEncoder, encoder_checksums, tokenize

CPU_BATCH_PIECES, GPU_BATCH_PIECES = 1024, 32768


@torch.no_grad()
def _encode(texts: Sequence[str], name: str, length: int) -> dict[str, Array]:
    """Both poolings. Each distinct text is read once, in batches of like length."""
    places, distinct = pd.factorize(np.array(texts, object))
    device, pieces = default_device(), tokenize(name, list(distinct), length)
    encoder, order = TextEncoder(name).to(device).eval(), np.argsort(pieces.lengths, kind="stable")
    budget = CPU_BATCH_PIECES if device.type == "cpu" else GPU_BATCH_PIECES
    vectors = {p: np.empty((len(pieces), encoder.width), np.float32) for p in ("cls", "mean")}
    ends = np.flatnonzero(np.diff(np.cumsum(pieces.lengths[order]) // budget)) + 1
    for rows in np.split(order, ends):
        for pooling, found in encoder.pooled(pieces.take(rows)).items():
            vectors[pooling][rows] = found.cpu().numpy()
    return {pooling: found[places] for pooling, found in vectors.items()}


def text_vectors(texts: Sequence[str], encoder: str, pooling: Pooling, length: int = 512) -> Array:
    key = digest(list(texts), encoder_checksums(encoder), length, code_digest(__name__))
    return cached_arrays("vectors", key, lambda: _encode(texts, encoder, length))[pooling]
