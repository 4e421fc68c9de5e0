"""p(item) as a product of softmaxes over siblings in a trie: its loss and its exact scores."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recnb.ids.trie import Trie
from recnb.models.sampling import Sampler, SoftmaxSettings
from recnb.models.tensors import chunk_rows, lookup, register, tensor
from recnb.ragged import Array, Ragged

BLOCK_NODES = 192
FEWEST_BF16_LOGITS = 1 << 18
"""A CPU compiles a bf16 kernel for each new shape, which takes longer than a small product."""


class Bonuses(NamedTuple):
    """Amounts added to single logits."""

    states: Array
    nodes: Array
    values: Tensor


class _Chunk(NamedTuple):
    choices: slice
    nodes: slice | Tensor
    """Adjacent nodes, or a sample of one parent's."""
    bonuses: slice
    mixed: bool
    """Whether the nodes have more than one parent."""
    corrections: Tensor | None = None
    """For the logits of a sample."""


@dataclass(frozen=True)
class _Plan:
    """A batch's choices, sorted so that each chunk is one matrix product."""

    chunks: list[_Chunk]
    choice_parents: Tensor
    node_parents: Tensor
    target_cells: Tensor
    bonus_cells: Tensor
    dtype: torch.dtype


class _Loss(torch.autograd.Function):
    """Takes each chunk's gradient while its logits are at hand, so none are ever stored."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, nodes: Tensor, bonuses: Tensor, plan: _Plan) -> Tensor:
        d_states, d_nodes = torch.empty_like(states), torch.zeros_like(nodes)
        d_bonuses, chances = torch.empty_like(bonuses), states.new_empty(len(states))
        exact, rounded = (states, nodes), (states.to(plan.dtype), nodes.to(plan.dtype))
        minus_one = -chances.new_ones(())
        for rows, columns, extras, mixed, corrections in plan.chunks:
            width = columns.stop - columns.start if isinstance(columns, slice) else len(columns)
            small = states.is_cpu and (rows.stop - rows.start) * width < FEWEST_BF16_LOGITS
            all_states, all_nodes = exact if small else rounded
            h = all_states[rows]
            v = (
                all_nodes[columns]
                if isinstance(columns, slice)
                else all_nodes.index_select(0, columns)
            )
            targets, cells = plan.target_cells[rows], plan.bonus_cells[extras]
            logits = (h @ v.T).float()
            logits.view(-1).index_add_(0, cells, bonuses[extras])
            if corrections is not None:  # A choice's own target is certain to be there.
                own = corrections[targets % len(corrections)]
                logits.add_(corrections).view(-1).index_add_(0, targets, own, alpha=-1)
            if mixed:
                strangers = plan.choice_parents[rows, None] - plan.node_parents[columns]
                logits.sub_(strangers.abs_(), alpha=1e4)
            error = torch.softmax(logits, 1, out=logits)
            chances[rows] = error.take(targets)
            error.put_(targets, minus_one.expand(len(targets)), accumulate=True)
            d_bonuses[extras] = error.take(cells)
            error = error.to(h.dtype)
            d_states[rows] = error @ v
            if isinstance(columns, slice):
                d_nodes[columns] += error.T @ h
            else:
                d_nodes.index_add_(0, columns, (error.T @ h).float())
        ctx.save_for_backward(d_states, d_nodes, d_bonuses)
        return -chances.clamp_min(1e-30).log().sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(part * grad for part in ctx.saved_tensors), None


class TreeSoftmax(nn.Module):
    """The logit of a node is state · node vector, plus any sparse bonus."""

    group_of_node: Tensor
    leaves: Tensor
    inner: Tensor

    def __init__(
        self, trie: Trie, train: Ragged | None = None, settings: SoftmaxSettings | None = None
    ) -> None:
        """With `train` and `settings`, the loss samples the groups that are too wide."""
        super().__init__()
        self.trie = trie
        widths = trie.children.lengths
        # Small sibling groups share a block of columns, and a mask tells them apart.
        edges, self.block_of_parent = [1], np.zeros(len(trie), np.int64)
        for parent in trie.inner:
            start = trie.children.starts[parent] + 1
            if start > edges[-1] and start + widths[parent] - edges[-1] > BLOCK_NODES:
                edges.append(start)
            self.block_of_parent[parent] = len(edges) - 1
        self.edges = np.array([*edges, len(trie)])
        register(self, group_of_node=trie.group, leaves=trie.leaves, inner=trie.inner)
        self.samplers: dict[int, Sampler] = {}
        if train is not None and settings:
            events = np.bincount(train.values, minlength=len(trie.paths))[trie.paths.rows]
            counts = np.bincount(trie.paths.values, events)
            limit = max(settings.full_softmax_up_to, settings.negatives, BLOCK_NODES)
            for block in self.block_of_parent[widths > limit].tolist():
                own = counts[self.edges[block] : self.edges[block + 1]]
                self.samplers[block] = Sampler(own, settings.negatives)

    def loss(self, states: Tensor, nodes: Tensor, paths: Ragged, bonuses: Bonuses) -> Tensor:
        """The mean -log p of `paths`, one for each state."""
        parents = self.trie.parent[paths.values]
        order = np.argsort(parents, kind="stable")
        parents, rows = parents[order], paths.rows[order]
        blocks = self.block_of_parent[parents]
        # A bonus counts only where its state chooses among its node's siblings.
        keys = parents * len(paths) + rows
        wanted = self.trie.parent[bonuses.nodes] * len(paths) + bonuses.states
        found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        bonus_order = np.flatnonzero(keys[found] == wanted)
        bonus_order = bonus_order[np.argsort(found[bonus_order], kind="stable")]
        bonus_rows = found[bonus_order]

        chunks, chosen_nodes, bonus_nodes = [], paths.values[order], bonuses.nodes[bonus_order]
        target_cells, bonus_cells = np.empty_like(order), np.empty_like(bonus_order)
        for first, stop in pairwise([0, *(1 + np.flatnonzero(np.diff(blocks))), len(blocks)]):
            left, right = self.edges[blocks[first] : blocks[first] + 2].tolist()
            mixed = bool(self.trie.parent[left] != self.trie.parent[right - 1])
            sampler = self.samplers.get(blocks[first])
            step = chunk_rows(sampler.draws if sampler else right - left, states)
            for start in range(first, stop, step):
                part = slice(start, min(start + step, stop))
                extras = slice(*np.searchsorted(bonus_rows, [start, part.stop]).tolist())
                targets, favoured = chosen_nodes[part] - left, bonus_nodes[extras] - left
                chunk, width = _Chunk(part, slice(left, right), extras, mixed), right - left
                if sampler:
                    drawn, corrections = sampler(targets)
                    targets, places = (np.searchsorted(drawn, a) for a in (targets, favoured))
                    # A last column that can never win takes the bonuses of nodes not drawn.
                    is_drawn = drawn.take(places, mode="clip") == favoured
                    favoured = np.where(is_drawn, places, len(drawn))
                    columns = tensor(left + np.append(drawn, 0), states)
                    added = tensor(np.append(corrections, np.float32(-1e4)), states)
                    chunk, width = chunk._replace(nodes=columns, corrections=added), len(columns)
                target_cells[part] = np.arange(len(targets)) * width + targets
                bonus_cells[extras] = (bonus_rows[extras] - start) * width + favoured
                chunks.append(chunk)

        kind = states.device.type
        plan = _Plan(
            chunks,
            self.group_of_node[tensor(chosen_nodes, states)].float(),
            self.group_of_node.float(),
            tensor(target_cells, states),
            tensor(bonus_cells, states),
            torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32,
        )
        with torch.autocast(kind, enabled=False):
            chosen = lookup(states.float(), rows)
            added = lookup(bonuses.values.float(), bonus_order)
            return _Loss.apply(chosen, nodes.float(), added, plan) / len(paths)

    def log_probabilities(self, states: Tensor, nodes: Tensor, bonuses: Bonuses) -> Tensor:
        """log p of every item, as states × items."""
        logits = nodes @ states.T
        logits.view(-1).index_add_(
            0, tensor(bonuses.nodes * len(states) + bonuses.states, states), bonuses.values
        )
        # One shift serves all sibling groups; the floor keeps a far lower group's sum above zero.
        logits.sub_(logits.amax(0)).clamp_min_(-80)
        totals = logits.new_zeros(len(self.inner), len(states))
        totals.index_add_(0, self.group_of_node[1:], logits[1:].exp())
        shifts = totals.log_().neg_()
        for level in self.trie.inner_levels[1:]:
            heads = self.inner[level.start : level.stop]
            shifts[level.start : level.stop] += logits[heads] + shifts[self.group_of_node[heads]]
        scores = logits.index_select(0, self.leaves)
        return scores.add_(shifts.index_select(0, self.group_of_node[self.leaves])).T


class ItemSoftmax(nn.Module):
    """The mean cross-entropy over all items: a trie of one level."""

    def __init__(
        self, items: int, train: Ragged | None = None, settings: SoftmaxSettings | None = None
    ) -> None:
        super().__init__()
        self.tree = TreeSoftmax(
            Trie.build(Ragged(np.arange(items), np.arange(items + 1))), train, settings
        )

    def forward(self, states: Tensor, items: Tensor, targets: Array) -> Tensor:
        nodes = torch.cat([items.new_zeros(1, items.shape[1]), items])
        none = Bonuses(targets[:0], targets[:0], items.new_zeros(0))
        return self.tree.loss(states, nodes, self.tree.trie.paths.take(targets), none)
