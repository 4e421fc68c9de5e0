"""Bringing arrays to a model's device, and working through its rows in chunks."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from recnb.ragged import Array

CPU_CHUNK_LOGITS = 1 << 20
GPU_CHUNK_LOGITS = 1 << 26
BLOCK_ROWS = 1024


def chunk_rows(columns: int, like: Tensor) -> int:
    """How many rows of logits to compute at once: on a CPU, what stays in its cache."""
    return max(32, (GPU_CHUNK_LOGITS if like.is_cuda else CPU_CHUNK_LOGITS) // columns)


def blocks_of_chunks(rows: int, chunk: int) -> Iterator[tuple[Array, list[slice]]]:
    """Blocks of rows that a network reads at once, each with the chunks that are scored at once."""
    for start in range(0, rows, BLOCK_ROWS):
        block = np.arange(start, min(start + BLOCK_ROWS, rows))
        yield block, [slice(first, first + chunk) for first in range(0, len(block), chunk)]


def tensor(values: Array, like: Tensor) -> Tensor:
    """`values` on the device of `like`, without waiting for a GPU to catch up."""
    return torch.as_tensor(values).to(like.device, non_blocking=True)


def lookup(table: Tensor, rows: Array) -> Tensor:
    """`table[rows]`, with a backward pass that adds in a fixed order on a CPU."""
    return table.index_select(0, tensor(rows, table))


def register(module: nn.Module, **arrays: Array) -> None:
    """Attach arrays that follow `module` to its device but are not among its weights."""
    for name, values in arrays.items():
        module.register_buffer(name, torch.as_tensor(values), persistent=False)
