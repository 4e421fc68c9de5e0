"""The compact backbone's fast paths, against the definition written out slowly."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import score

import recnb
from recnb.models import node_vectors, tensors, tree_softmax
from recnb.models.compact import GAP_CLASSES, MANY_ITEMS, CompactSettings
from recnb.models.dropout import dropout, relu_dropout
from recnb.models.samples import shuffled_batches, windows
from recnb.models.sampling import Sampler
from recnb.ragged import Ragged
from recnb.runs.spec import Spec

SCHEMES = ["iid", "tid", "sid", "semid+cid", "prefixes"]


@pytest.fixture(params=SCHEMES)
def model(request, small, monkeypatch):
    """Random weights throughout, with blocks and chunks small enough that there are several."""
    monkeypatch.setattr(tree_softmax, "BLOCK_NODES", 9)
    monkeypatch.setattr(tensors, "CPU_CHUNK_LOGITS", 1)
    scheme = request.param
    if scheme == "prefixes":
        scheme = {
            item: f"{place + 1:b}".replace("", " ").split()
            for place, item in enumerate(small.items)
        }
    torch.manual_seed(0)
    model = Spec.of(small, "compact", scheme=scheme, width=8, max_token_width=64).build().eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return model


def token_by_token(model, nodes, history, item):
    """log p(item | history), from one small softmax for each choice on its path."""
    trie, device = model.trie, model.device
    paths = list(trie.paths)
    state = model.states(nodes, Ragged.from_lists([history]))[-1]
    bonus = model.bonus(state)
    total = torch.zeros((), device=device)
    for node in paths[item]:
        siblings = np.flatnonzero(trie.parent == trie.parent[node])
        siblings = siblings[siblings > 0].tolist()
        logits = []
        for sibling in siblings:
            gaps = [gap for gap, seen in enumerate(history[::-1]) if sibling == paths[seen][-1]]
            extra = sum(bonus[(gap > GAP_CLASSES).sum()] for gap in gaps)
            logits.append(state @ nodes[sibling] + extra)
        total = total + torch.stack(logits).log_softmax(0)[siblings.index(node)]
    return total


@torch.no_grad()
def test_exact_scores_are_token_by_token_probabilities_that_sum_to_one(model, small):
    histories = [[3], [5, 1, 5, 7, 2, 9], [0, 4]]
    ((_, scores),) = model.scores(Ragged.from_lists(histories), np.arange(3), 10, "keep")
    nodes, items = model.nodes(), range(len(small.items))
    expected = [
        [token_by_token(model, nodes, history, item).item() for item in items]
        for history in histories
    ]
    np.testing.assert_allclose(scores.cpu(), expected, atol=1e-4)
    np.testing.assert_allclose(scores.exp().sum(1).cpu(), 1, atol=1e-5)


def test_the_loss_and_its_gradients_are_those_of_the_definition(model):
    batch, nodes = np.arange(8), model.nodes()
    expected = -torch.stack(
        [
            token_by_token(model, nodes, window[:place].tolist(), window[place])
            for window in model.windows.take(batch)
            for place in range(1, len(window))
        ]
    ).mean()
    loss, parameters = model.loss(batch), list(model.parameters())
    torch.testing.assert_close(loss, expected)
    ours, theirs = (
        torch.autograd.grad(x, parameters, materialize_grads=True) for x in (loss, expected)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("scheme", ["iid", "prefixed"])
def test_a_sampled_loss_estimates_the_full_one_and_equals_it_if_all_is_drawn(demo, scheme):
    scheme = scheme if scheme == "iid" else {item: [item < "P0400", item] for item in demo.items}
    torch.manual_seed(0)
    wide = {"full_softmax_up_to": 0, "negatives": 50, "max_token_width": 64}
    model, batch = Spec.of(demo, scheme=scheme, **wide).build().eval(), np.arange(6)
    torch.nn.init.normal_(model.bonus.bias)
    losses = torch.stack([model.loss(batch).detach() for _ in range(100)])
    samplers, model.softmax.samplers = model.softmax.samplers, {}
    full = model.loss(batch)
    assert losses.std() > 0.003
    assert losses.mean().item() == pytest.approx(full.item(), abs=0.1)
    model.softmax.samplers = {b: Sampler(s.popularity, 9999) for b, s in samplers.items()}
    parameters = [model.nodes.embeddings, model.bonus.bias, model.encoder.position]
    both = (model.loss(batch), full)
    torch.testing.assert_close(*((x, torch.autograd.grad(x, parameters)) for x in both))


def test_folded_products_are_plain_products_summed_in_pieces(monkeypatch):
    monkeypatch.setattr(tensors, "CPU_CHUNK_LOGITS", 1)
    tables = [torch.randn(rows, 12, requires_grad=True) for rows in (7, 3)]
    i, j, weights = torch.randint(7, (99,)), torch.randint(3, (99,)), torch.randn(99, 4)
    ours = node_vectors._FoldedProducts.apply(*tables, i, j, 4)
    theirs = (tables[0][i] * tables[1][j]).view(99, 3, 4).sum(1)
    torch.testing.assert_close(
        *((x, torch.autograd.grad((x * weights).sum(), tables)) for x in (ours, theirs))
    )


def test_node_vectors_have_the_gradients_of_plain_sums(model):
    bags, table = model.nodes.own, model.nodes.embeddings
    weights = torch.randn_like(bags(table))
    ours, theirs = (
        torch.autograd.grad((f(table) * weights).sum(), table) for f in (bags, bags.sums)
    )
    torch.testing.assert_close(ours, theirs)


def test_bf16_training_has_nearly_the_fp32_loss(model):
    with torch.autocast(model.device.type, torch.bfloat16):
        loss = model.loss(np.arange(20))
    loss.backward()
    assert loss.item() == pytest.approx(model.loss(np.arange(20)).item(), rel=0.02)
    assert model.nodes.embeddings.grad.abs().sum() > 0


@pytest.mark.parametrize("max_length", [1, 3, 50])
def test_windows_make_every_item_but_the_first_a_target_once(max_length):
    rows = [[0], [10, 11], list(range(20, 24)), list(range(30, 41))]
    pieces, _ = windows(Ragged.from_lists(rows), max_length)
    assert pieces.lengths.max() <= max_length + 1
    pairs = sorted(pair for piece in pieces for pair in pairwise(piece))
    assert pairs == [pair for row in rows for pair in pairwise(row)]


@pytest.mark.parametrize(("count", "steps"), [(10, 10), (1000, 48), (51_200, 100), (10**6, 128)])
def test_batches_shrink_on_small_data_and_grow_on_large(count, steps):
    settings = CompactSettings.parse({}, "compact")
    batches = shuffled_batches(count, settings, np.random.default_rng(0))
    assert len(batches) == steps
    assert np.array_equal(np.sort(np.concatenate(batches)), np.arange(count))


@pytest.mark.parametrize("function", [dropout, relu_dropout])
def test_dropout_drops_its_share_and_passes_gradients_through_the_rest(function):
    torch.manual_seed(0)
    x = torch.ones(999, 201, requires_grad=True)
    y = function(x * 1, 0.2, True)
    y.sum().backward()
    assert y.unique().tolist() == [0, 1.25]
    assert (y == 0).float().mean().item() == pytest.approx(0.2, abs=0.005)
    assert torch.equal(x.grad, y)
    assert not torch.equal(y, function(x * 1, 0.2, True))
    assert torch.equal(function(x * 1, 0.2, False), x)


def test_it_learns_and_schemes_differ_on_the_demo_shop(demo):
    quick = {"epochs": 3, "max_token_width": 64, "n": 6, "k": 60}
    collaborative = score(recnb.fit(demo, "compact", scheme="cid", **quick))
    random = score(recnb.fit(demo, "compact", scheme="rid", epochs=3, max_token_width=64))
    assert collaborative > random + 0.05
    assert random > score(recnb.fit(demo, "popularity"))


def test_iid_learns_more_than_popularity_on_a_large_catalogue():
    """Each user keeps to one shelf of 20 items, but for a few bestsellers."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(30_000), 10)
    shelved = 20 * (users % 1300) + rng.integers(20, size=len(users))
    items = np.where(rng.random(len(users)) < 0.2, rng.zipf(1.3, len(users)) % 26_000, shelved)
    log = pd.DataFrame({"user": users, "item": items})
    data = recnb.load(log, min_events=1, evaluated_users=500)
    assert len(data.items) > MANY_ITEMS
    run = recnb.fit(data, scheme="iid", epochs=2, negatives=512, validate_every=None)
    popular = score(recnb.fit(data, "popularity"), "HR@50", seen="hide")
    assert score(run, "HR@50", seen="hide") > 2 * popular
