"""The word graph: beside a pairwise loop, on whole domains, and at the paper's 14 million events.

python benchmarks/word_graph.py loop|whole|paper DOMAIN [DOMAIN ...]
"""

import resource
import sys
import time

import numpy as np
from stock_cowpirec import pairwise_graph

import recnb
from recnb.data.matrices import counts_of
from recnb.data.pooling import pooled
from recnb.hub import MINILM
from recnb.ragged import Ragged
from recnb.text.encoder import tokenize, tokenizer_of
from recnb.text.neighbours import strongest_neighbours
from recnb.text.texts import item_texts
from recnb.text.word_graph import GRAPH_PIECES

LOOP_USERS, PAPER_EVENTS = 10_000, 14_029_229

if __name__ == "__main__":
    mode, *names = sys.argv[1:]
    data = pooled([recnb.load(name) for name in names])
    started, size = time.perf_counter(), len(tokenizer_of(MINILM))
    texts = tokenize(MINILM, item_texts(data.catalogue), GRAPH_PIECES, framed=False)
    users = data.train.distinct()
    if mode == "loop":
        users, started = users.take(slice(LOOP_USERS)), time.perf_counter()
    if mode == "paper":  # Copies of the domains, each with users and items of its own.
        copies = round(PAPER_EVENTS / len(data.sequences.values))
        users, texts = (part.take(np.tile(np.arange(len(part)), copies)) for part in (users, texts))
        shift = users.rows // len(data.users) * len(data.items)
        users = Ragged(users.values + shift, users.offsets)
    found = strongest_neighbours(counts_of(users, len(texts)), counts_of(texts, size), 30)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{len(users):,} users, {len(texts):,} items: {seconds:.1f} s, {peak:.1f} GB at the peak")
    if mode == "loop":
        lists, started = (
            [[row.tolist() for row in part] for part in (users, texts)],
            time.perf_counter(),
        )
        theirs = pairwise_graph(*lists, size, 30)
        loop = time.perf_counter() - started
        same = np.mean(
            [
                {word for word, _ in row} == set(ours[ours >= 0])
                for row, ours in zip(theirs, found["neighbours"], strict=True)
            ]
        )
        print(
            f"the loop: {loop:.0f} s, {loop / seconds:.0f} times as long; {same:.2%} of words agree"
        )
