"""Prompts and targets as integer arrays. Each word, user and item is tokenised once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recnb.errors import RecnbError
from recnb.ids.base import Ids
from recnb.ragged import Array, Ragged, offsets_of, ranges

TEMPLATES = (
    "Here is what user_{user} has bought : {history} . What comes next ?",
    "The basket of user_{user} has held {history} . Name the item that will join it next .",
    "So far user_{user} has ordered {history} . Which product should the shop offer now ?",
    "We know that user_{user} chose {history} , in that order . Predict the following choice .",
    "Over time user_{user} picked up {history} . Guess what they will pick up after these .",
    "Continue the shopping record of user_{user} , which reads {history} , with one more item .",
    "The receipts of user_{user} list {history} . What will be on the next receipt ?",
    "Suggest a single item for user_{user} , a customer whose earlier orders were {history} .",
    "After {history} , which item is user_{user} most likely to want from the shop ?",
    "Past orders : {history} . Customer : user_{user} . Write down their next order .",
)  # fmt: skip
MAX_TOKENS = 512
WORD_START = "▁"


def check_template(template: str) -> str:
    if template.count("{history}") != 1 or "{history}" not in template.split():
        raise ValueError("a template needs {history} once, with spaces around it")
    return template


class Prompts:
    """Holds every segment that a prompt can have; a prompt is then a list of segment numbers."""

    def __init__(
        self, tokenizer: Any, ids: Ids, user_numbers: Array, templates: Sequence[str]
    ) -> None:
        """`user_numbers` is what prompts call each user, with a last entry for strangers."""
        known = tokenizer.get_vocab()
        new = np.array([not (token.piece and token.text in known) for token in ids.vocabulary])
        self.first_new_token = len(tokenizer)
        self.vocabulary_size = len(tokenizer) + int(new.sum())
        self.model_tokens = np.where(
            new, len(tokenizer) + np.cumsum(new) - 1, [known.get(t.text, 0) for t in ids.vocabulary]
        )
        """The model's token for each entry of the scheme's vocabulary."""
        self.user_count = len(user_numbers)

        def encode(texts: list[str]) -> list[list[int]]:
            return tokenizer(texts, add_special_tokens=False)["input_ids"]

        # Titles hold spaces, so brackets mark where they end.
        before, after = encode(["item_[", "]"] if ids.scheme == "tid" else ["item_", ""])
        segments = [[*before, *self.model_tokens[row], *after] for row in ids.tokens]
        self.end, self.comma = len(segments), len(segments) + 1
        segments += [[tokenizer.eos_token_id], *encode([","])]
        places: dict[str, int] = {}
        for word in dict.fromkeys(" ".join(templates).split()):
            places[word] = len(segments)
            forms = (
                [word.replace("{user}", str(number)) for number in user_numbers]
                if "{user}" in word
                else [word]
            )
            segments += encode(forms)
        self.segments = Ragged.from_lists(segments)

        starts_word = np.zeros(self.vocabulary_size, bool)
        starts_word[[token for text, token in known.items() if text.startswith(WORD_START)]] = True
        within_item = (self.segments.rows < self.end) & (self.segments.positions > 0)
        self.starts_word = starts_word[self.segments.values] & ~within_item

        self.templates = []
        for words in map(str.split, templates):
            personal = np.array(["{user}" in word for word in words])
            self.templates.append(
                (np.array([places[w] for w in words]), personal, words.index("{history}"))
            )
        self.template_lengths = np.stack(
            [
                self.segments.lengths[
                    np.delete(words + personal * np.arange(self.user_count)[:, None], slot, 1)
                ].sum(1)
                + 1
                for words, personal, slot in self.templates
            ]
        )
        """(templates, users): the tokens outside the history, the end token included."""
        if (longest := self.template_lengths.max()) >= MAX_TOKENS:
            raise RecnbError(
                f"a template has {longest} tokens, which leaves no room for a history in a "
                f"prompt of {MAX_TOKENS}"
            )

    def fit_histories(
        self, templates: Array, users: Array, items: Array, starts: Array, ends: Array
    ) -> tuple[Array, Array]:
        """Drop the oldest of each `items[start:end]` until its prompt has at most `MAX_TOKENS`.

        Returns the new starts and the prompts' lengths. The newest item always stays, so a length
        is above the limit where that item alone is too long.
        """
        comma_length = self.segments.lengths[self.comma]
        totals = offsets_of(self.segments.lengths[items] + comma_length)
        lengths = self.template_lengths[templates, users] - comma_length + totals[ends]
        starts, overlong = starts.copy(), np.flatnonzero(lengths - totals[starts] > MAX_TOKENS)
        earliest = np.searchsorted(totals, lengths[overlong] - MAX_TOKENS)
        starts[overlong] = np.minimum(earliest, ends[overlong] - 1)
        return starts, lengths - totals[starts]

    def inputs(self, templates: Array, users: Array, histories: Ragged) -> tuple[Ragged, Array]:
        """Each prompt's tokens, and the whole-word index of every token."""
        ends, users = histories.offsets[1:], users % self.user_count
        starts, lengths = self.fit_histories(
            templates, users, histories.values, histories.starts, ends
        )
        rows = []
        for template, user, history in zip(
            templates, users, histories.last(ends - starts), strict=True
        ):
            words, personal, slot = self.templates[template]
            words = (words + personal * user).tolist()
            listed = [self.comma] * (2 * len(history) - 1)
            listed[::2] = history.tolist()
            rows.append([*words[:slot], *listed, *words[slot + 1 :]])
        parts = Ragged.from_lists(rows)
        # An item that is too long by itself loses its last tokens.
        excess = np.maximum(lengths - MAX_TOKENS, 0)[parts.rows] * (parts.values < self.end)
        part_lengths = self.segments.lengths[parts.values] - excess
        indices = Ragged(
            ranges(self.segments.starts[parts.values], part_lengths),
            offsets_of(part_lengths)[parts.offsets],
        )
        counted = offsets_of(self.starts_word[indices.values])
        whole_words = counted[1:] - counted[indices.starts][indices.rows]
        tokens = Ragged(self.segments.values[indices.values], indices.offsets)
        return tokens.append(self.end_token), np.insert(whole_words, indices.offsets[1:], 0)

    def targets(self, items: Array) -> Ragged:
        return self.segments.take(items).append(self.end_token)

    @property
    def end_token(self) -> int:
        return int(self.segments.values[self.segments.starts[self.end]])

    def drop_unused_tokens(self) -> None:
        """Renumber the tokens that occur, and 0, the decoder's start, to fit a small vocabulary."""
        used = np.union1d(self.segments.values, 0)
        self.segments = Ragged(np.searchsorted(used, self.segments.values), self.segments.offsets)
        self.model_tokens = np.searchsorted(used, self.model_tokens)
        self.first_new_token = int(np.searchsorted(used, self.first_new_token))
        self.vocabulary_size = len(used)
