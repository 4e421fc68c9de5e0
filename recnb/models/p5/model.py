"""P5 as the indexing paper trains and decodes it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
import transformers
from pydantic import AfterValidator, Field
from torch import Tensor, nn

from recnb.data.dataset import Data
from recnb.hub import T5_SMALL, checksums, model_folder
from recnb.ids.base import Ids
from recnb.metrics import Seen
from recnb.models.attention import LengthGroups
from recnb.models.base import CompiledStep, Model, TrainSettings
from recnb.models.p5 import network, pretrained
from recnb.models.p5.beam import BeamSearch
from recnb.models.p5.decoder import Decoder
from recnb.models.p5.layout import BatchLayout, RowLayout, assign_length_buckets
from recnb.models.p5.prompts import MAX_TOKENS, TEMPLATES, Prompts, check_template
from recnb.models.p5.static_step import StaticStep
from recnb.models.samples import preceding
from recnb.models.tensors import tensor
from recnb.models.workload import Workload, count_epoch_steps, count_workload
from recnb.ragged import Array, Ragged

NUMBER_SCHEMES = ("rid", "sid", "sid+iid")
BLOCK_USERS = 4096
"""Users are sorted by prompt length within blocks of this size."""
MIN_COMPILED_STEPS = 2000
"""A shorter run would spend more time compiling than it saves."""


class P5Settings(TrainSettings):
    batch_size: int = Field(128, ge=1)
    """Samples a step."""
    min_steps: int = Field(1, ge=1)
    weight_decay: float = Field(0.01, ge=0)
    epsilon: float = Field(1e-6, gt=0)
    clip: float | None = Field(1.0, gt=0)
    threads: int | None = Field(None, ge=1)

    checkpoint: str = T5_SMALL
    """A T5 by Hub name or folder, or `tiny` for a small one with random weights."""
    templates: list[Annotated[str, AfterValidator(check_template)]] = Field(
        list(TEMPLATES), min_length=1
    )
    """Each holds {history} and may hold {user}. Training uses all, ranking the first."""
    compile: bool | Literal["auto"] = "auto"
    """Train through the compiled step. `auto` does so on a GPU, for 2,000 steps or more."""
    max_history: int = Field(20, ge=1)
    number_embeddings: Literal["auto", "random", "pretrained"] = "auto"
    """`auto` redraws the embeddings of number pieces for RID, SID and SID+IID."""
    beam_width: int = Field(20, ge=1)
    """Widened to k when more items are asked for."""
    max_tokens: int | None = Field(None, ge=4)
    """Caps generation, start token and `item_` included. The authors' code has 10."""


class P5(Model):
    Settings = P5Settings
    exact = False

    def __init__(
        self, data: Data, ids: Ids, settings: P5Settings, seed: int, saved: Path | None = None
    ) -> None:
        """With `saved`, the folder that `save_files` wrote, the checkpoint is not needed."""
        super().__init__(data, ids, settings, seed)
        self.sequences, self.item_count = data.train, len(data.items)
        self.tokenizer = pretrained.read_tokenizer(saved or settings.checkpoint)
        self.user_numbers = np.append(
            1 + np.random.default_rng([seed, 3]).permutation(len(data.users)), 0
        )
        self.prompts = prompts = Prompts(self.tokenizer, ids, self.user_numbers, settings.templates)
        tiny = settings.checkpoint == pretrained.TINY
        if tiny:
            prompts.drop_unused_tokens()

        if saved:
            self.t5 = transformers.T5ForConditionalGeneration(pretrained.read_config(saved))
        else:
            self.t5 = pretrained.read_t5(settings.checkpoint)
            self.t5.config.head_is_tied = pretrained.is_tied(self.t5)
        pretrained.fit_vocabulary(
            self.t5, prompts.first_new_token, prompts.vocabulary_size, self.t5.config.head_is_tied
        )
        wanted = settings.number_embeddings
        if not (tiny or saved) and (
            wanted == "random" or (wanted == "auto" and ids.scheme in NUMBER_SCHEMES)
        ):
            pieces = pretrained.number_pieces(self.tokenizer)
            self.t5.shared.weight.data[pieces] = torch.empty(
                len(pieces), self.t5.model_dim
            ).uniform_(-10, 10)
        self.whole_words = nn.Embedding(MAX_TOKENS, self.t5.model_dim)
        self.search = BeamSearch(
            prompts.targets(np.arange(self.item_count)),
            self.t5.config.decoder_start_token_id,
            settings.max_tokens and settings.max_tokens - 1,
        )
        self.train()

    @classmethod
    def outside_inputs(cls, settings: P5Settings, data: Data) -> dict[str, Any]:
        tiny = settings.checkpoint == pretrained.TINY
        pretrained.read_config(settings.checkpoint)
        folder = model_folder(T5_SMALL if tiny else settings.checkpoint, weights=not tiny)
        return {"checkpoint": [tiny, *checksums(folder, weights=not tiny)]}

    @classmethod
    def estimate_workload(cls, data: Data, ids: Ids, settings: P5Settings) -> Workload:
        config, positions = pretrained.read_config(settings.checkpoint), data.train.positions
        history = np.minimum(positions[positions > 0], settings.max_history)
        prompt_tokens = np.minimum(25 + history * (ids.mean_length + 4), MAX_TOKENS).sum()
        target_tokens = len(history) * (ids.mean_length + 3)
        layer = config.d_model * (6 * config.d_kv * config.num_heads + 2 * config.d_ff)
        weights = (prompt_tokens + target_tokens) * config.num_layers * layer
        weights += target_tokens * config.d_model * (config.vocab_size + len(ids.vocabulary))
        templates = len(settings.templates)
        return count_workload(settings, templates * len(history), float(6 * templates * weights))

    def save_files(self, folder: Path) -> None:
        self.t5.config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    @classmethod
    def reopen(cls, data: Data, ids: Ids, settings: P5Settings, seed: int, folder: Path) -> Self:
        return cls(data, ids, settings, seed, folder)

    def decays(self, name: str, parameter: Tensor) -> bool:
        """T5's only biases are those of relative position."""
        return "bias" not in name

    def batches(self, rng: np.random.Generator) -> Sequence[Array]:
        """Rows of (template, user, target position), the positions drawn with replacement.

        The samples are sorted by prompt length and cut into strata, and slot i of every batch
        draws from stratum i. All batches then have nearly the same lengths, slot by slot.
        """
        lengths, templates = self.sequences.lengths, len(self.settings.templates)
        users = np.repeat(np.arange(len(lengths)), templates * (lengths - 1))
        if not (count := len(users)):
            return []
        samples = np.column_stack(
            [np.arange(count) % templates, users, rng.integers(1, lengths[users])]
        )
        prompt_lengths, order = self.count_tokens(samples)[0], rng.permutation(count)
        order = order[np.argsort(-prompt_lengths[order].astype(np.int16), kind="stable")]
        steps = count_epoch_steps(count, self.settings)
        strata = np.append(order, np.full(-count % steps, -1)).reshape(-1, steps)
        return [samples[batch[batch >= 0]] for batch in rng.permuted(strata, axis=1).T]

    def count_tokens(self, samples: Array) -> tuple[Array, Array]:
        """The lengths of the prompts and targets that `assemble` would build."""
        templates, users, positions = samples.T
        items, ends = self.sequences.values, self.sequences.starts[users] + positions
        starts = ends - np.minimum(positions, self.settings.max_history)
        _, lengths = self.prompts.fit_histories(templates, users, items, starts, ends)
        return np.minimum(lengths, MAX_TOKENS), self.prompts.segments.lengths[items[ends]] + 1

    def assemble(self, batch: Array) -> tuple[Ragged, Array, Ragged]:
        """A batch's prompts, their whole-word indices, and its targets."""
        templates, users, positions = batch.T
        ends = self.sequences.starts[users] + positions
        histories = preceding(self.sequences, ends, self.settings.max_history)
        return *self.prompts.inputs(templates, users, histories), self.prompts.targets(
            self.sequences.values[ends]
        )

    def questions(self, histories: Ragged, users: Array) -> tuple[Ragged, Array]:
        """The prompts that ask for recommendations, and their whole-word indices."""
        return self.prompts.inputs(
            np.zeros_like(users), users, histories.last(self.settings.max_history)
        )

    @property
    def dropout_rate(self) -> float:
        return self.t5.config.dropout_rate * self.training

    def loss(self, batch: Array) -> Tensor:
        prompts, whole_words, targets = self.assemble(batch)
        layout = BatchLayout.plan_dynamic(prompts, targets, self.device)
        arrays = layout.collate_batch(
            prompts, whole_words, targets, self.t5.config.decoder_start_token_id
        )
        inputs = layout.view_inputs([tensor(array, self.whole_words.weight) for array in arrays])
        return network.compute_loss(self, inputs, self.dropout_rate)

    def build_compiled_step(
        self, epochs: Iterable[Sequence[Array]], step_count: int
    ) -> CompiledStep | None:
        enabled = self.settings.compile
        if enabled == "auto":
            enabled = self.device.type == "cuda" and step_count >= MIN_COMPILED_STEPS
        return StaticStep(self, epochs) if enabled else None

    def encode(self, prompts: Ragged, whole_words: Array) -> Tensor:
        """The encoder's final states, (tokens, width)."""
        buckets = assign_length_buckets(prompts.lengths, self.device)
        layout = RowLayout.plan_rows(prompts.lengths[None], *buckets, 1)
        arrays = (
            *map(layout.pad_tokens, (prompts.values, whole_words)),
            *layout.index_cells(prompts),
        )
        tokens, words, *rows = (tensor(array, self.whole_words.weight) for array in arrays)
        vectors, _ = network.embed_tokens(self, tokens, words, 0.0)
        return network.encode_prompts(self.t5, vectors, layout.view_rows(*rows), 0.0)[:-1]

    @torch.no_grad()
    def beams(
        self, histories: Ragged, users: Array, width: int, seen: Seen, targets: Array | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each user's `width` best items and their scores."""
        prompts, whole_words = self.questions(histories, users)
        with self.computing():
            memory = self.encode(prompts, whole_words)
            everyone = LengthGroups(prompts.lengths, np.zeros(len(prompts)), self.device)
            decoder = Decoder(self.t5, memory, everyone, self.search.steps)
            return self.search(decoder, width, histories if seen == "hide" else None, targets)

    def scores(
        self, histories: Ragged, users: Array, k: int, seen: Seen
    ) -> Iterator[tuple[Array, Tensor]]:
        return self.scores_for_ranks(histories, users, k, seen, None)

    def scores_for_ranks(
        self, histories: Ragged, users: Array, k: int, seen: Seen, targets: Array | None
    ) -> Iterator[tuple[Array, Tensor]]:
        width = max(self.settings.beam_width, k)
        # A chunk is bounded by the positions whose keys and values it caches.
        budget = 400_000 if self.device.type == "cuda" else 40_000
        for start in range(0, len(users), BLOCK_USERS):
            block = np.arange(start, min(start + BLOCK_USERS, len(users)))
            lengths = self.questions(histories.take(block), users[block])[0].lengths
            order = np.argsort(-lengths, kind="stable")
            while len(order):
                size = max(1, budget // (lengths[order[0]] + width * min(self.search.steps, 40)))
                rows, order = block[order[:size]], order[size:]
                wanted = None if targets is None else targets[rows]
                items, values = self.beams(histories.take(rows), users[rows], width, seen, wanted)
                scores = values.new_full((len(rows), self.item_count + 1), -torch.inf)
                yield rows, scores.scatter_(1, items + 1, values)[:, 1:]
