"""Beam search within the trie of item IDs, by the rules of transformers' `generate`.

Forbidden tokens are dropped after the softmax. Of a step's candidates, only the best `width` may
finish, and finished IDs are ranked by log-probability over length. A user's search ends once the
best live beam, at its present length, would not enter a full list.
"""

import numpy as np
import torch
from torch import Tensor, nn

from recnb.errors import RecnbError
from recnb.ids.trie import Trie
from recnb.models.p5.decoder import Decoder
from recnb.models.tensors import register, tensor
from recnb.ragged import Array, Ragged


class BeamSearch(nn.Module):
    token: Tensor
    first_child: Tensor
    child_count: Tensor
    item: Tensor

    def __init__(self, targets: Ragged, start_token: int, max_steps: int | None) -> None:
        """`targets` holds each item's tokens, closed by the end token."""
        super().__init__()
        self.trie = trie = Trie.build(targets)
        self.steps = int(min(targets.lengths.max(), max_steps or np.inf))
        # An ID cut off just before its end token still spells its item.
        item = np.full(len(trie), -1)
        item[trie.leaves] = item[trie.parent[trie.leaves]] = np.arange(len(targets))
        token = np.concatenate([[start_token], trie.token[1:]])
        first_child, child_count = trie.children.starts + 1, trie.children.lengths
        register(self, token=token, first_child=first_child, child_count=child_count, item=item)

    def _closed(self, hidden: Ragged) -> tuple[Tensor, Tensor, Tensor]:
        """The highest nodes with only hidden items below: user, parent, place among siblings."""
        trie, distinct = self.trie, hidden.distinct()
        paths = trie.paths.take(distinct.values)
        pairs, counts = np.unique(
            distinct.rows[paths.rows] * len(trie) + paths.values, return_counts=True
        )
        pairs = pairs[counts == trie.sizes[pairs % len(trie)]]
        users, nodes = np.divmod(pairs, len(trie))
        highest = ~np.isin(users * len(trie) + trie.parent[nodes], pairs)
        users, nodes, like = users[highest], nodes[highest], self.token
        parents = trie.parent[nodes]
        return (
            tensor(users, like),
            tensor(parents, like),
            tensor(nodes - trie.children.starts[parents] - 1, like),
        )

    def forward(
        self, decoder: Decoder, width: int, hidden: Ragged | None, targets: Array | None
    ) -> tuple[Tensor, Tensor]:
        """Each user's items and scores, best first. An empty place has item -1.

        With `targets`, a user's search ends as soon as their target can no longer be found.
        """
        count, device = len(decoder.users), self.token.device
        closed = None if hidden is None else self._closed(hidden)
        nodes = torch.zeros(count, width, dtype=torch.long, device=device)
        parents, found = torch.zeros_like(nodes), torch.full_like(nodes, -1)
        found_scores = torch.full((count, width), -torch.inf, device=device)
        scores = found_scores.clone()
        scores[:, 0] = 0

        for length in range(1, self.steps + 1):
            users, slots = scores.isfinite().nonzero(as_tuple=True)
            if not len(users):
                break
            live = nodes[users, slots]
            states = decoder.advance(self.token[live], parents[users, slots], users, slots)
            row_of = torch.full_like(nodes, -1)
            row_of[users, slots] = torch.arange(len(users), device=device)

            places = torch.arange(int(self.child_count[live].max()), device=device)
            children = (self.first_child[live, None] + places).clamp_max_(len(self.token) - 1)
            totals = (
                decoder.log_probabilities(states, self.token[children]) + scores[users, slots, None]
            )
            if totals.isnan().any():
                raise RecnbError("the model's scores are not numbers; try a lower learning_rate")
            totals.masked_fill_(places >= self.child_count[live, None], -torch.inf)
            if closed is not None:
                owner, above, place = closed
                which, slot = ((nodes[owner] == above[:, None]) & (row_of[owner] >= 0)).nonzero(
                    as_tuple=True
                )
                totals[row_of[owner[which], slot], place[which]] = -torch.inf

            # A beam has at most one end token, so twice the width leaves `width` that go on.
            totals, choice = totals.topk(each := min(2 * width, len(places)))
            by_user = totals.new_full((count, max(2, width), max(2, each)), -torch.inf)
            by_user[users, slots, :each] = totals
            best, where = by_user.flatten(1).topk(2 * width)
            rows = row_of.gather(1, (where // by_user.shape[2]).clamp_max_(width - 1))
            reached = children[rows, choice[rows, (where % by_user.shape[2]).clamp_max_(each - 1)]]
            ends = (self.child_count[reached] == 0) | (length == self.steps)

            finishing = torch.where(ends, best / length, -torch.inf)[:, :width]
            found_scores, order = torch.cat([found_scores, finishing], 1).topk(width)
            found = torch.cat([found, self.item[reached[:, :width]]], 1).gather(1, order)
            scores, order = best.masked_fill(ends, -torch.inf).topk(width)
            nodes, parents = reached.gather(1, order), rows.gather(1, order)
            scores.masked_fill_(scores[:, :1] / length <= found_scores[:, -1:], -torch.inf)
            if targets is not None:
                ahead = tensor(self.trie.paths.take(targets).first(length).last(1).values, nodes)
                in_beam = (nodes == ahead[:, None]) & scores.isfinite()
                in_list = found == tensor(targets, nodes)[:, None]
                scores.masked_fill_(~(in_beam | in_list).any(1, keepdim=True), -torch.inf)
        return found.masked_fill(found_scores.isneginf(), -1), found_scores
