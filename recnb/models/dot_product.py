"""Models whose scores are products of a user's vector with the items'."""

from collections.abc import Iterator

from torch import Tensor

from recnb.metrics import Seen
from recnb.models.base import Model
from recnb.models.tensors import blocks_of_chunks, chunk_rows
from recnb.ragged import Array, Ragged


class DotProduct(Model):
    reads_ids = False

    def item_vectors(self) -> Tensor:
        raise NotImplementedError

    def user_vectors(self, histories: Ragged, users: Array) -> Tensor:
        raise NotImplementedError

    @property
    def history_limit(self) -> int:
        return int(self.settings.max_history)

    def scores(
        self, histories: Ragged, users: Array, k: int, seen: Seen
    ) -> Iterator[tuple[Array, Tensor]]:
        items = self.kept(self.item_vectors)
        for block, parts in blocks_of_chunks(len(users), chunk_rows(len(items), items)):
            recent = histories.take(block).last(self.history_limit)
            vectors = self.user_vectors(recent, users[block])
            for part in parts:
                yield block[part], vectors[part] @ items.T
