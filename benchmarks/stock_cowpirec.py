"""CoWPiRec's word graph and pre-training loss, written the plain way, to compare with."""

from collections import Counter
from itertools import combinations
from math import log10

import numpy as np
import torch
from torch.nn import functional as F


def pairwise_graph(users, texts, vocabulary, count):
    """Each word's neighbours and their tf-idf, from a loop over pairs of items and of words."""
    pairs = [Counter() for _ in range(vocabulary)]
    for items in users:
        for first, second in combinations(set(items), 2):
            for v in texts[first]:
                for w in texts[second]:
                    pairs[v][w] += 1
                    pairs[w][v] += 1
    graph, in_use = [], sum(map(bool, pairs))
    for v, row in enumerate(pairs):
        total = row.total()
        scores = {w: c / total * log10(in_use / len(pairs[w])) for w, c in row.items() if w != v}
        graph.append(sorted(scores.items(), key=lambda pair: (-pair[1], pair[0]))[:count])
    return graph


def padded_loss(model, masked, length=128):
    """The loss of `GraphPretraining`, on a batch in which every text is padded to `length`."""
    shown, settings, layer = masked.shown, model.settings, model.graph_layer

    def padded(values):
        full = np.zeros((len(shown), length, *values.shape[1:]), values.dtype)
        full[shown.rows, shown.positions] = values
        return torch.as_tensor(full, device=model.device)

    words, chosen, around = padded(shown.values), padded(masked.chosen), padded(masked.around)
    real = padded(np.ones(len(shown.values), bool))
    text = model.encoder.network(input_ids=words, attention_mask=real).last_hidden_state
    centres, neighbours = (F.embedding(part, model.encoder.embeddings) for part in (words, around))
    queries = F.leaky_relu(layer.query(neighbours).sum(2))
    attention = torch.einsum("bld,blnd->bln", queries, F.leaky_relu(layer.key(neighbours)))
    mixed = torch.einsum("bln,blnd->bld", attention.softmax(2), neighbours)
    graph = F.leaky_relu(layer.join(torch.cat([centres, mixed], 2)))
    logits = text @ graph.mT if settings.softmax_over == "graph" else graph @ text.mT
    logits = (logits / settings.temperature).masked_fill(~real[:, None], -torch.inf)
    return F.cross_entropy(logits[chosen], torch.nonzero(chosen)[:, 1])
