"""The compact backbone: a generative recommender over ID tokens that ranks exactly.

p(item) = Π p(token | prefix, history), where each factor is a softmax over sibling trie nodes of
state · node vector, plus a learned bonus for the leaves of the items in the history.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.dataset import Data
from recnb.ids.base import Ids
from recnb.ids.trie import choices
from recnb.metrics import Seen
from recnb.models.base import Model
from recnb.models.node_vectors import NodeVectors
from recnb.models.samples import inputs_and_targets, shuffled_batches, windows
from recnb.models.sampling import SoftmaxSettings
from recnb.models.tensors import blocks_of_chunks, chunk_rows, lookup, tensor
from recnb.models.transformer import Transformer, TransformerSettings
from recnb.models.tree_softmax import Bonuses, TreeSoftmax
from recnb.models.workload import Workload, count_scored_items, count_sequence_workload
from recnb.ragged import Array, Ragged, ranges

GAP_CLASSES = np.array([0, 1, 3, 7, 15, 31])
"""The bonus tells seen items apart by how many events ago they were seen."""
MANY_ITEMS, SLOWING = 25_000, 10
"""Among many items, each one's embedding is slow to mean anything. Layers that learn as fast
meanwhile settle on popularity, and stop reading the history."""


class CompactSettings(TransformerSettings, SoftmaxSettings):
    epochs: int = Field(10, ge=1)
    batch_size: int = Field(512, ge=1)
    learning_rate: float = Field(0.02, gt=0)
    layer_rate: float | None = Field(None, gt=0)
    """The peak rate of all but the token embeddings; by default it follows the catalogue's size."""
    weight_decay: float = Field(0.3, ge=0)
    beta2: float = Field(0.99, ge=0, lt=1)
    validate_every: int | None = Field(5, ge=1)

    layers: int = Field(1, ge=1)
    max_epoch_steps: int | None = Field(128, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    token_budget: int = Field(1 << 21, ge=1)
    """The size of the token table. A scheme with few tokens gets wide embeddings."""
    max_token_width: int = Field(1024, ge=1)
    seen_bonus: bool = True
    """Learn how likely an item of the history is to come again, as P5's attention can."""

    def token_width(self, tokens: int) -> int:
        return min(
            self.max_token_width, max(1, self.token_budget // tokens // self.width) * self.width
        )


class Compact(Model):
    Settings = CompactSettings

    def __init__(self, data: Data, ids: Ids, settings: CompactSettings, seed: int) -> None:
        super().__init__(data, ids, settings, seed)
        self.windows, _ = windows(data.train, settings.max_history)
        self.trie, tokens = choices(ids.tokens, end_mark=len(ids.vocabulary))
        self.leaves = self.trie.leaves
        self.nodes = NodeVectors(
            self.trie, tokens, settings.token_width(len(ids.vocabulary)), settings.width
        )
        self.encoder = Transformer(settings, classic=False)
        self.bonus = nn.Linear(settings.width, len(GAP_CLASSES) + 1)
        nn.init.zeros_(self.bonus.weight)
        nn.init.zeros_(self.bonus.bias)
        self.bonus.requires_grad_(settings.seen_bonus)
        self.softmax = TreeSoftmax(self.trie, data.train, settings)

    def learning_rate(self, name: str) -> float:
        rate: float = self.settings.learning_rate
        if name.endswith("embeddings"):
            return rate
        return self.settings.layer_rate or (
            rate / SLOWING if len(self.leaves) > MANY_ITEMS else rate
        )

    def states(self, nodes: Tensor, sequences: Ragged) -> Tensor:
        """The state at every position. An item enters as the sum of the nodes on its path."""
        paths = self.trie.paths.take(sequences.values)
        vectors = F.embedding_bag(
            tensor(paths.values, nodes), nodes, tensor(paths.starts, nodes), mode="sum"
        )
        return self.encoder(vectors, sequences)

    def _bonuses(self, states: Tensor, sequences: Ragged, at: Array) -> Bonuses:
        """For the leaves of all that each state has read. `at` is its place in the sequences."""
        counts = sequences.positions[at] + 1
        read, rows = ranges(at - counts + 1, counts), np.repeat(np.arange(len(at)), counts)
        cells = rows * self.bonus.out_features + np.searchsorted(GAP_CLASSES, at[rows] - read)
        values = lookup(self.bonus(states).flatten(), cells)
        return Bonuses(rows, self.leaves[sequences.values[read]], values)

    @classmethod
    def estimate_workload(cls, data: Data, ids: Ids, settings: CompactSettings) -> Workload:
        """A flat scheme scores every item, and a deeper one the siblings along a path."""
        siblings = ids.mean_length * len(data.items) ** (1 / ids.mean_length)
        scored_items = min(count_scored_items(data, settings), siblings)
        node_flops = (
            6 * len(data.items) * settings.token_width(len(ids.vocabulary)) * settings.width
        )
        return count_sequence_workload(data, settings, scored_items, step_flops=node_flops)

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        return shuffled_batches(len(self.windows), self.settings, rng)

    def loss(self, batch: Array) -> Tensor:
        inputs, targets = inputs_and_targets(self.windows.take(batch))
        nodes = self.nodes()
        states = self.states(nodes, inputs)
        bonuses = self._bonuses(states, inputs, np.arange(len(states)))
        return self.softmax.loss(states, nodes, self.trie.paths.take(targets.values), bonuses)

    def scores(
        self, histories: Ragged, users: Array, k: int, seen: Seen
    ) -> Iterator[tuple[Array, Tensor]]:
        nodes = self.kept(self.nodes)
        for block, parts in blocks_of_chunks(len(histories), chunk_rows(len(nodes), nodes)):
            batch = histories.take(block).last(self.settings.max_history)
            ends = batch.offsets[1:] - 1
            states = lookup(self.states(nodes, batch), ends)
            for part in parts:
                bonuses = self._bonuses(states[part], batch, ends[part])
                yield block[part], self.softmax.log_probabilities(states[part], nodes, bonuses)
