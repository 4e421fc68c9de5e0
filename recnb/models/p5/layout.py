"""The layout of a batch in tensors.

Dense layers read one matrix of tokens. Attention reads groups of equally long rows, and a row holds
the prompts, or the targets, of one or more samples. A layout is planned either for one batch, with
a sample in each row, or for a whole run, whose batches then all have the same shapes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recnb.models.attention import bucket_lengths
from recnb.ragged import Array, Ragged, offsets_of

MASK_VALUE = -3e4
"""Finite, so that a padding query without any key gives no NaN."""
ALIGNMENT = 8
"""Tensor cores need dimensions that are multiples of 8."""


class _Gather(torch.autograd.Function):
    """`x[indices]`, whose backward pass is a second gather in place of atomic additions.

    `inverse` must undo `indices` for real tokens, and map padding to padding. Padding receives no
    gradient, so its repeated indices need no sum.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, indices: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(inverse)
        return x.index_select(0, indices)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.index_select(0, *ctx.saved_tensors), None, None


class Rows(NamedTuple):
    """The map between the token matrix and the cells of the attention rows."""

    cell_tokens: Tensor
    token_cells: Tensor
    segments: tuple[Tensor, ...]
    """For each group, (rows, length): each cell's sample index from 1, or 0 for padding."""

    def gather_rows(self, tokens: Tensor) -> list[Tensor]:
        """From (tokens, ...) to one (rows, length, ...) tensor for each group."""
        cells = _Gather.apply(tokens, self.cell_tokens, self.token_cells)
        parts = cells.split([group.numel() for group in self.segments])
        return [part.unflatten(0, s.shape) for part, s in zip(parts, self.segments, strict=True)]

    def gather_tokens(self, groups: list[Tensor]) -> Tensor:
        """The inverse of `gather_rows`."""
        cells = torch.cat([group.flatten(0, 1) for group in groups])
        return _Gather.apply(cells, self.token_cells, self.cell_tokens)

    def build_masks(self, keys: Rows) -> list[Tensor]:
        """For each group, (rows, 1, queries, keys): 0 within a sample, else `MASK_VALUE`."""
        return [
            torch.where(queries[:, None, :, None] == others[:, None, None], 0.0, MASK_VALUE)
            for queries, others in zip(self.segments, keys.segments, strict=True)
        ]


@dataclass(frozen=True)
class RowLayout:
    """The attention rows of either the prompts or the targets."""

    slot_rows: Array
    """The row of each slot, that is, of each position in the batch."""
    shapes: list[tuple[int, int]]
    """The row count and the row length of each group."""
    token_count: int

    @classmethod
    def plan_rows(
        cls, lengths: Array, slot_rows: Array, row_groups: Array, multiple: int
    ) -> RowLayout:
        """Fit `lengths`, of shape (batches, slots). `row_groups` must be ascending.

        Both the token matrix and the last row keep at least one padding entry, for `_Gather`.
        """
        order = np.argsort(slot_rows)
        first_slots = np.searchsorted(slot_rows[order], np.arange(len(row_groups)))
        capacities = np.add.reduceat(lengths[:, order], first_slots, axis=1).max(0)
        capacities[-1] += 1
        shapes = [
            (len(group), _round_up(group.max(), multiple))
            for group in np.split(capacities, np.flatnonzero(np.diff(row_groups)) + 1)
        ]
        return cls(slot_rows, shapes, _round_up(lengths.sum(1).max() + 1, multiple))

    def pad_tokens(self, values: Array) -> Array:
        return np.concatenate([values, np.zeros(self.token_count - len(values), np.int64)])

    def index_cells(self, sequences: Ragged) -> list[Array]:
        """The arrays of `Rows`. A batch may leave its last slots empty."""
        row_counts, row_lengths = np.transpose(self.shapes)
        row_offsets = offsets_of(np.repeat(row_lengths, row_counts))
        rows = self.slot_rows[: len(sequences)]
        order = np.argsort(rows, kind="stable")
        preceding = offsets_of(sequences.lengths[order])[:-1]
        starts = np.empty_like(preceding)
        starts[order] = preceding - preceding[np.searchsorted(rows[order], rows[order])]
        cells = (row_offsets[rows] + starts)[sequences.rows] + sequences.positions

        cell_tokens = np.full(row_offsets[-1], self.token_count - 1)
        token_cells = np.full(self.token_count, row_offsets[-1] - 1)
        segments = np.zeros_like(cell_tokens)
        cell_tokens[cells], token_cells[: len(cells)] = np.arange(len(cells)), cells
        segments[cells] = sequences.rows + 1
        return [cell_tokens, token_cells, segments]

    def view_rows(self, cell_tokens: Tensor, token_cells: Tensor, segments: Tensor) -> Rows:
        parts = segments.split([count * length for count, length in self.shapes])
        groups = tuple(part.view(shape) for part, shape in zip(parts, self.shapes, strict=True))
        return Rows(cell_tokens, token_cells, groups)


class TrainingInputs(NamedTuple):
    tokens: Tensor
    """The prompt tokens, followed by the decoder's input tokens."""
    whole_words: Tensor
    labels: Tensor
    divisors: Tensor
    """For each label, its target's length times the batch size; 0 for padding."""
    prompt_rows: Rows
    target_rows: Rows


@dataclass(frozen=True)
class BatchLayout:
    prompts: RowLayout
    targets: RowLayout

    @classmethod
    def plan_dynamic(cls, prompts: Ragged, targets: Ragged, device: torch.device) -> BatchLayout:
        """For one batch: a sample in each row, grouped by prompt length."""
        rows = assign_length_buckets(prompts.lengths, device)
        return cls(
            *(RowLayout.plan_rows(part.lengths[None], *rows, 1) for part in (prompts, targets))
        )

    @classmethod
    def plan_static(cls, prompt_lengths: Array, target_lengths: Array) -> BatchLayout:
        """For all batches of a run: one group of packed rows. Lengths are (batches, slots).

        A row of many short prompts holds many targets, which lengthens all the target rows. The
        limit on a row's samples is therefore the one with the fewest attention scores.
        """

        def plan_layout(slot_rows: Array, batches: slice) -> BatchLayout:
            rows = slot_rows, np.zeros(slot_rows.max() + 1)
            lengths = prompt_lengths[batches], target_lengths[batches]
            return cls(*(RowLayout.plan_rows(part, *rows, ALIGNMENT) for part in lengths))

        def count_scores(slot_rows: Array) -> int:
            layout = plan_layout(slot_rows, slice(1000))
            (rows, prompt), (_, target) = *layout.prompts.shapes, *layout.targets.shapes
            return rows * (prompt**2 + prompt * target + target**2)

        capacities = prompt_lengths.max(0)
        candidates = (_pack_slots(capacities, limit) for limit in range(1, 13))
        return plan_layout(min(candidates, key=count_scores), slice(None))

    def collate_batch(
        self, prompts: Ragged, whole_words: Array, targets: Ragged, start_token: int
    ) -> list[Array]:
        """The arrays that `view_inputs` reads once they are tensors."""
        previous = np.roll(targets.values, 1)
        previous[targets.starts] = start_token
        return [
            np.concatenate(
                [self.prompts.pad_tokens(prompts.values), self.targets.pad_tokens(previous)]
            ),
            self.prompts.pad_tokens(whole_words),
            self.targets.pad_tokens(targets.values),
            self.targets.pad_tokens(len(targets) * targets.lengths[targets.rows]),
            *self.prompts.index_cells(prompts),
            *self.targets.index_cells(targets),
        ]

    def view_inputs(self, tensors: list[Tensor]) -> TrainingInputs:
        tokens, whole_words, labels, divisors, *rows = tensors
        prompt_rows, target_rows = (
            self.prompts.view_rows(*rows[:3]),
            self.targets.view_rows(*rows[3:]),
        )
        return TrainingInputs(tokens, whole_words, labels, divisors, prompt_rows, target_rows)


def assign_length_buckets(lengths: Array, device: torch.device) -> tuple[Array, Array]:
    """A row for each sequence, and each row's group, as `RowLayout.plan_rows` takes them."""
    buckets = bucket_lengths(lengths, device, 1.2)
    order = np.argsort(buckets, kind="stable")
    return np.argsort(order), buckets[order]


def _pack_slots(capacities: Array, slot_limit: int) -> Array:
    """Each slot's row, by first fit, in rows of the greatest capacity."""
    free = np.full(len(capacities), _round_up(capacities.max(), ALIGNMENT))
    slot_counts, slot_rows = np.zeros((2, len(capacities)), np.int64)
    for slot, capacity in enumerate(capacities):
        row = slot_rows[slot] = np.argmax((free >= capacity) & (slot_counts < slot_limit))
        free[row] -= capacity
        slot_counts[row] += 1
    # The emptiest row comes last, where `RowLayout.plan_rows` adds a padding cell.
    return np.argsort(np.argsort(free[: slot_rows.max() + 1], kind="stable"))[slot_rows]


def _round_up(value: int, multiple: int) -> int:
    return -(-int(value) // multiple) * multiple
