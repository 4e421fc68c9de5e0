"""P5 as transformers computes it: padded batches, and `generate` with a prefix function.

The benchmarks time it and the tests compare against it. It shares a P5's weights and prompts.
"""

import numpy as np
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence


def padded(values, like, device, fill=0):
    rows = torch.as_tensor(values).split(like.lengths.tolist())
    return pad_sequence(rows, batch_first=True, padding_value=fill).to(device)


def inputs(model, prompts, whole_words, rows=slice(None)):
    tokens, words = (padded(v, prompts, model.device)[rows] for v in (prompts.values, whole_words))
    return {
        "inputs_embeds": model.t5.shared(tokens) + model.whole_words(words),
        "attention_mask": padded(np.ones_like(prompts.values), prompts, model.device)[rows],
    }


def target_log_probabilities(model, prompts, whole_words, targets, rows=slice(None)):
    """Each target's mean log-probability per token. `rows` are padded as the whole batch is."""
    labels = padded(targets.values, targets, model.device, fill=-100)[rows]
    logits = model.t5(
        **inputs(model, prompts, whole_words, rows),
        decoder_input_ids=model.t5.prepare_decoder_input_ids_from_labels(labels),
        use_cache=False,
    ).logits
    losses = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
    return -losses.view_as(labels).sum(1) / (labels != -100).sum(1)


def loss(model, batch, rows=slice(None)):
    return -target_log_probabilities(model, *model.assemble(batch), rows).sum() / len(batch)


class Generator:
    def __init__(self, model):
        self.model, self.trie, self.item_of = model, {}, {}
        for item, target in enumerate(model.prompts.targets(np.arange(model.item_count))):
            self.item_of[tuple(target[:-1].tolist())] = item
            node = self.trie
            for token in target.tolist():
                node = node.setdefault(token, {})

    def allowed(self, _, sequence):
        node = self.trie
        for token in sequence.tolist()[1:]:
            node = node.get(token, {})
        return list(node) or [0]

    @torch.no_grad()
    def __call__(self, histories, users, width=20):
        """Each user's items, best first, with -1 for a sequence that spells none."""
        model, end = self.model, self.model.prompts.end_token
        sequences = model.t5.generate(
            **inputs(model, *model.questions(histories, users)),
            num_beams=width,
            num_return_sequences=width,
            do_sample=False,
            max_length=model.search.steps + 1,
            prefix_allowed_tokens_fn=self.allowed,
        )
        rows = ([*row[1:], end] for row in sequences.tolist())
        items = [self.item_of.get(tuple(row[: row.index(end)]), -1) for row in rows]
        return np.reshape(items, (-1, width))
