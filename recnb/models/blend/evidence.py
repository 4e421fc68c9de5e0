"""What the training events and the items' descriptions say of an item, given a history."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from recnb.data.matrices import counts_of
from recnb.models.blend.graphs import following, strongest, together
from recnb.models.tensors import lookup, register, tensor
from recnb.ragged import Array, Ragged

RECENT = 50
DECAYS = (0.0, 0.7, 1.0)
"""How a history is weighed, by steps from its end. 0 takes the last item alone."""
LIFT = 4.0
"""How much a history's nearest neighbour is favoured as a candidate, in log-probability."""


class Evidence(nn.Module):
    text: Tensor
    counts: Tensor

    def __init__(self, train: Ragged, items: int, text: Array, words: Ragged, graph: bool) -> None:
        super().__init__()
        counts = np.bincount(train.values, minlength=items)
        register(self, text=text.astype(np.float32), counts=np.log1p(counts, dtype=np.float32))
        self.graphs: list[sparse.csr_array] = []
        if graph:
            after = following(train, items)
            self.graphs = [together(train, items), strongest(after), strongest(after.T)]
        held = counts_of(words, int(words.values.max(initial=-1)) + 1)
        held = held * np.log(items / held.sum(axis=0))
        self.words = (held / (np.sqrt((held**2).sum(axis=1))[:, None] + 1e-9)).tocsr().astype("f4")
        sources = len(self.graphs) + (text.shape[1] > 0) + (len(words.values) > 0)
        self.width = 4 + len(DECAYS) * (1 + sources)

    def lifted(self, histories: Ragged, scores: Tensor) -> Tensor:
        """`scores` raised for the items that go together with the history's."""
        if not self.graphs:
            return scores
        near = counts_of(histories.last(RECENT), len(self.counts)).astype("f4") @ self.graphs[0]
        rows, highest = Ragged(near.indices, near.indptr).rows, np.zeros(len(histories), "f4")
        np.maximum.at(highest, rows, near.data)
        lifts = tensor(LIFT * np.cbrt(near.data / highest[rows]), scores)
        cells = tensor(rows * scores.shape[1] + near.indices, scores)
        return scores.flatten().index_add(0, cells, lifts).view_as(scores)

    def forward(self, histories: Ragged, candidates: Tensor) -> Tensor:
        """Histories × candidates × features."""
        chosen, recent = candidates.cpu().numpy(), histories.last(RECENT)
        ages = recent.lengths[recent.rows] - 1 - recent.positions
        weights = np.power.outer(np.array(DECAYS), ages).T.astype(np.float32)
        slots = np.zeros((len(chosen), len(self.counts)), np.int16)
        np.put_along_axis(slots, chosen, np.arange(1, 1 + chosen.shape[1])[None], 1)

        def totals(rows: Array, items: Array, values: Callable[[Array], Array]) -> Array:
            """The sums of `values` over the pairs in which the item is a candidate of the row."""
            places = slots.ravel()[rows * slots.shape[1] + items]
            hits = np.flatnonzero(places)
            cells = rows[hits] * chosen.shape[1] + places[hits] - 1
            sums = [np.bincount(cells, column, chosen.size) for column in values(hits).T]
            return np.stack(sums, 1).reshape(*chosen.shape, -1)

        def through(graph: sparse.csr_array) -> Array:
            edges = graph[recent.values]
            at = np.repeat(np.arange(len(ages)), np.diff(edges.indptr))
            return totals(
                recent.rows[at], edges.indices, lambda h: weights[at[h]] * edges.data[h, None]
            )

        columns = [
            totals(histories.rows, histories.values, lambda hits: np.ones((len(hits), 1))),
            totals(recent.rows, recent.values, lambda hits: weights[hits]),
            *(np.cbrt(through(graph)) for graph in self.graphs),
        ]
        found = [tensor(np.concatenate(columns, 2, dtype=np.float32), self.counts)]
        shares = weights / np.add.reduceat(weights, recent.starts)[recent.rows]
        if self.words.shape[1]:
            found.append(tensor(self._shared_words(recent, shares, chosen), self.counts))
        if self.text.shape[1]:
            read = lookup(self.text, recent.values)[:, :, None] * tensor(shares, self.text)[:, None]
            means = read.new_zeros(len(recent), *read.shape[1:])
            means.index_add_(0, tensor(recent.rows, read), read)
            found.append(F.embedding(candidates, self.text) @ means)
        lengths = tensor(np.log(histories.lengths, dtype=np.float32), self.counts)
        last = lookup(self.counts, histories.last(1).values)
        each = torch.broadcast_tensors(self.counts[candidates], lengths[:, None], last[:, None])
        return torch.cat([*found, torch.stack(each, 2)], 2)

    def _shared_words(self, recent: Ragged, shares: Array, chosen: Array) -> Array:
        """The tf-idf cosine of each candidate with the history's items, averaged by `shares`."""
        read, offered, size = (
            self.words[recent.values],
            self.words[chosen.ravel()],
            self.words.shape[1],
        )

        def apart(rows: sparse.csr_array, owners: Array) -> sparse.csr_array:
            """Each history gets columns of its own, so that one product serves them all."""
            columns = rows.indices + np.repeat(owners * size, np.diff(rows.indptr))
            return sparse.csr_array(
                (rows.data, columns, rows.indptr), (len(owners), len(chosen) * size)
            )

        profiles = apart(read, recent.rows).T @ shares
        owners = np.repeat(np.arange(len(chosen)), chosen.shape[1])
        return (apart(offered, owners) @ profiles).reshape(*chosen.shape, -1)
