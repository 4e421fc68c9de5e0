import numpy as np
import pytest
import torch
from helpers import data_of
from torch.nn import functional as F

import recnb
from recnb.data.attributes import attributes
from recnb.hardware import default_device
from recnb.models.recurrent import Recurrent
from recnb.models.samples import Negatives
from recnb.models.tree_softmax import ItemSoftmax
from recnb.ragged import Ragged
from recnb.runs.spec import Spec


def build(data, name, **settings):
    torch.manual_seed(0)
    return Spec.of(data, name, **settings).build().eval()


def test_negatives_are_uniform_over_the_items_that_a_user_lacks():
    torch.manual_seed(0)
    draw = Negatives(Ragged.from_lists([[4, 0, 1, 4], [5], range(6)]), items=6)
    for user, free in [(0, [2, 3, 5]), (1, [0, 1, 2, 3, 4]), (2, [5])]:
        items, counts = np.unique(draw(np.full(9000, user)), return_counts=True)
        assert items.tolist() == free
        assert counts == pytest.approx(9000 / len(free), rel=0.1)


def test_the_full_softmax_is_cross_entropy():
    inputs = [torch.randn(size, 4, requires_grad=True) for size in (9, 7)]
    targets = np.arange(9) % 7
    ours = ItemSoftmax(7)(*inputs, targets)
    theirs = F.cross_entropy(inputs[0] @ inputs[1].T, torch.tensor(targets))
    torch.testing.assert_close(*((x, torch.autograd.grad(x, inputs)) for x in (ours, theirs)))


@pytest.mark.parametrize(("name", "causal"), [("sasrec", True), ("bert4rec", False)])
def test_the_packed_encoder_equals_torchs_layers_on_each_sequence_alone(small, name, causal):
    model, rows = build(small, name), [[1], [2, 3, 4], [5, 6, 7, 8], list(range(11))]
    expected = []
    for row in rows:
        x = model.encoder.input_norm(model.items[row] + model.encoder.position[: len(row)].flip(0))
        for block in model.encoder.blocks:
            layer = torch.nn.TransformerEncoderLayer(64, 2, 256, 0.0, "gelu").to(model.device)
            layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.qkv.parameters()
            layer.self_attn.out_proj, layer.linear1, layer.linear2 = (
                block.merge,
                block.up,
                block.down,
            )
            future = torch.ones(len(row), len(row), dtype=bool, device=model.device).triu(1)
            x = layer(x, future if causal else None)
        expected.append(x)
    torch.testing.assert_close(model.states(Ragged.from_lists(rows)), torch.cat(expected))


@pytest.mark.parametrize("name", ["gru4rec", "fdsa"])
def test_no_state_sees_the_future(small, name):
    first, second = build(small, name).states(Ragged.from_lists([[1, 2, 3], [1, 2, 4]])).chunk(2)
    torch.testing.assert_close(first[:2], second[:2])
    assert not torch.allclose(first[2], second[2])


def test_attributes_are_brands_and_categories_below_the_root():
    categories = {"a": "Shop > Pens > Gel", "b": "Shop > Pens", "c": "Shop"}
    data = data_of({"u": "abcd"}, categories=categories, brand={"b": "Pens"})
    held = dict(zip(data.items, map(set, attributes(data, "a test")), strict=True))
    assert [len(held[item]) for item in "ab"] == [2, 2]
    assert len(held["a"] & held["b"]) == 1
    assert held["c"] == held["d"] == {0}


@pytest.mark.parametrize("name", ["fdsa", "s3rec"])
def test_models_that_need_attributes_say_so_before_training(name, cache):
    with pytest.raises(recnb.MissingInput, match="needs item categories, tags or brands"):
        recnb.fit(data_of({"u": "abcde"}), name)
    assert not cache.exists()


def test_s3recs_attribute_loss_is_binary_cross_entropy(small):
    model = build(small, "s3rec")
    first, items = model.pretraining(small).to(model.device), np.array([3, 1, 3])
    states = 20 * torch.randn(3, 64, device=model.device)
    logits = first.heads["aap"](states) @ first.embeddings.T + first.bias
    wanted = torch.zeros_like(logits)
    held = first.attributes.take(items)
    wanted[held.rows, held.values] = 1
    expected = F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
    torch.testing.assert_close(first._attribute_loss("aap", states, items), expected)


def test_s3recs_spans_are_one_run_of_at_most_half_the_prefix(small):
    prefixes = Ragged.from_lists([range(length) for length in range(1, 30)])
    without, span, foreign = build(small, "s3rec").pretraining(small)._spans(prefixes, -1)
    assert np.array_equal(np.maximum(without, span), prefixes.values)
    assert np.array_equal(span < 0, foreign < 0)
    for length, row in zip(prefixes.lengths, prefixes.where(span >= 0), strict=True):
        assert 1 <= len(row) == np.ptp(row) + 1 <= max(1, length // 2)


def test_each_of_s3recs_losses_changes_the_encoder(small):
    def encoder(**weights):
        settings = {"aap": 0, "mip": 0, "map": 0, "sp": 0} | weights
        return recnb.fit(small, "s3rec", max_steps=2, **settings).model.encoder.position

    for name in ("aap", "mip", "map", "sp"):
        assert not torch.equal(encoder(**{name: 1}), encoder())


def test_training_stops_when_patience_runs_out(small):
    history = recnb.fit(small, "sasrec", patience=3, min_steps=2).history
    assert history.valid.idxmax() == len(history) - 4


def test_the_gru_computes_in_fp32_under_autocast():
    device, dtypes = default_device(), []
    network = Recurrent(4, 4, 0).to(device)
    network.gru.register_forward_hook(lambda module, inputs, output: dtypes.append(output[0].dtype))
    with torch.autocast(device.type, torch.bfloat16):
        network(
            torch.ones(3, 4, dtype=torch.bfloat16, device=device), Ragged.from_lists([[0, 1, 2]])
        )
    assert dtypes == [torch.float32]
