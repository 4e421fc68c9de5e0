import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import data_of, score
from safetensors.torch import load_file
from stock_cowpirec import padded_loss

import recnb
from recnb.data.pooling import pooled
from recnb.hub import MINILM
from recnb.models.transfer.network import NetworkSettings, WhiteningExperts
from recnb.runs.fit import pretraining_spec
from recnb.text.encoder import TextEncoder
from recnb.text.vectors import text_vectors

ODD_TEXTS = ["", "Pen", "ink " * 50_000, "万年筆 и чернила", "[SEP] [MASK]", "\u200b"]


@pytest.mark.parametrize("over", ["graph", "text"])
def test_pretraining_has_the_loss_and_gradients_of_padded_batches(small, over):
    torch.manual_seed(0)
    model = pretraining_spec([small], "cowpirec", encoder="tiny", softmax_over=over).build().eval()
    masked = model.mask(model.pieces.take(np.arange(12)))
    parameters = [model.encoder.embeddings, *model.graph_layer.parameters()]
    ours, theirs = (
        (loss, torch.autograd.grad(loss, parameters))
        for loss in (model.masked_loss(masked), padded_loss(model, masked))
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_masking_follows_berts_shares_and_spares_the_marks(demo):
    torch.manual_seed(0)
    model = pretraining_spec([demo], "cowpirec", encoder="tiny").build()
    pieces = model.pieces.take(np.arange(6000) % 500)
    shown, chosen, _ = model.mask(pieces)
    assert not chosen[np.r_[pieces.starts, pieces.offsets[1:] - 1]].any()
    assert chosen.sum() / (pieces.lengths - 2).sum() == pytest.approx(0.15, abs=0.01)
    assert np.array_equal(shown.values[~chosen], pieces.values[~chosen])
    assert (shown.values[chosen] == 103).mean() == pytest.approx(0.8, abs=0.02)
    assert (shown.values == pieces.values)[chosen].mean() == pytest.approx(0.1, abs=0.02)


def test_the_codes_switch_freezes_the_graph_layer_but_not_the_words(small):
    model = pretraining_spec([small], "cowpirec", encoder="tiny", train_graph_layer=False).build()
    model.loss(np.arange(8)).backward()
    assert all(parameter.grad is None for parameter in model.graph_layer.parameters())
    assert model.encoder.embeddings.grad.any()


def test_vectors_are_those_of_transformers_on_each_text_alone():
    encoder = TextEncoder(MINILM).eval()
    for pooling, pool in {"cls": lambda s: s[0], "mean": lambda s: s.mean(0)}.items():
        for text, vector in zip(
            ODD_TEXTS, text_vectors(ODD_TEXTS, MINILM, pooling, 40), strict=True
        ):
            options = {"truncation": True, "max_length": 40, "split_special_tokens": True}
            inputs = encoder.tokenizer(text[:999], return_tensors="pt", **options)
            expected = pool(encoder.network(**inputs).last_hidden_state[0])
            np.testing.assert_allclose(vector, expected.detach(), atol=1e-4)


def test_the_pretrained_encoder_is_a_hugging_face_folder_that_has_learned(small, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    source = recnb.pretrain([small], "cowpirec", encoder="tiny", epochs=30, learning_rate=0.002)
    assert source.history.loss[-5:].mean() < source.history.loss[:5].mean() - 0.3
    trained = AutoModel.from_pretrained(source).get_input_embeddings().weight
    assert not torch.equal(trained, TextEncoder("tiny").embeddings)
    assert AutoTokenizer.from_pretrained(source).tokenize("Red pen") == ["red", "pen"]
    moved = shutil.copytree(source, tmp_path / "moved")
    runs = [recnb.fit(small, "cowpirec", pretrained=p, zero_shot=True) for p in (source, moved)]
    assert runs[0].key == runs[1].key


def test_the_experts_equal_their_definition():
    experts = WhiteningExperts(5, NetworkSettings(width=4, experts=3)).eval()
    for parameter in experts.parameters():
        torch.nn.init.normal_(parameter)
    x = torch.randn(7, 5)
    each = torch.stack(
        [(x - b) @ w.T for w, b in zip(experts.weights, experts.shifts, strict=True)]
    )
    expected = ((x @ experts.gates[:, :3]).softmax(1).T[..., None] * each).sum(0)
    torch.testing.assert_close(experts(x), expected)


def test_zero_shot_is_the_dot_product_with_the_mean_of_the_whole_history():
    items = list("abcdef")
    data = data_of({"u": items}, text=dict(zip(items, ODD_TEXTS, strict=True)))
    run = recnb.fit(data, "sasrec_t", encoder="tiny", zero_shot=True, max_history=1)
    texts = ["", *data.catalogue.text[items[1:]]]
    vectors = pd.DataFrame(text_vectors(texts, "tiny", "cls"), items)
    found = run.recommend({"ann": ["b", "c", "c"]}).set_index("item").score
    expected = vectors @ vectors.loc[["b", "c", "c"]].mean()
    np.testing.assert_allclose(found[items], expected, rtol=1e-5)
    assert run.history.empty


@pytest.mark.parametrize(("method", "frozen"), [("unisrec", True), ("zesrec", False)])
def test_fine_tuning_starts_from_the_pretrained_network(small, method, frozen):
    source = recnb.pretrain([small], method, encoder="tiny", width=8, max_steps=2)
    before = load_file(source.path / "model" / "network.safetensors")
    unchanged, tuned = (
        recnb.fit(small, method, pretrained=source, max_steps=2, zero_shot=zero).model.network
        for zero in (True, False)
    )
    torch.testing.assert_close(unchanged.state_dict(), before, check_device=False)
    moved = {name for name, p in tuned.named_parameters() if not torch.equal(p.cpu(), before[name])}
    assert "reader.input_norm.weight" in moved
    assert ("reader.blocks.0.qkv.weight" in moved) != frozen
    with pytest.raises(recnb.RecnbError, match="width=16, but pre-training had 8"):
        recnb.fit(small, method, pretrained=source, width=16)
    with pytest.raises(recnb.RecnbError, match=f"cannot start from the pre-training of {method}"):
        recnb.fit(small, "cowpirec", pretrained=source)


@pytest.mark.parametrize("own", [{"whiten": True, "temperature": 0.1}, {"reader": "gru"}])
def test_a_text_model_learns_and_scores_a_new_item_by_its_text(demo, own):
    quick = {"width": 32, "layers": 1, "epochs": 3, "learning_rate": 0.005, "dropout": 0.1}
    run = recnb.fit(demo, "sasrec_t", encoder=MINILM, pooling="mean", **own, **quick)
    assert score(run) > 2 * score(recnb.fit(demo, "popularity"))
    twin = demo.catalogue.loc[["P0001", "P0002"]].rename(index={"P0001": "twin"})
    wider = recnb.open_run(run.path).with_items(twin)
    found = wider.recommend({"ann": ["P0003", "twin"]}, k=999).set_index("item").score
    assert len(found) == len(demo.items) + 1
    assert found["twin"] == pytest.approx(found["P0001"], abs=1e-3)
    assert len(run.recommend({"ann": ["P0003"]}, k=999)) == len(demo.items)
    before, after = (
        r.recommend({"ann": ["P0003"]}, k=999).set_index("item").score for r in (run, wider)
    )
    np.testing.assert_allclose(after[before.index], before, atol=1e-3)


def test_pooling_keeps_domains_apart_and_their_held_out_items_out(small):
    both = pooled([small, small]).to_frame()
    second = both[both.user.str.startswith("1/")].reset_index(drop=True)
    assert second.assign(user=second.user.str[2:], item=second.item.str[2:]).equals(
        small.to_frame()
    )
    assert both.item.nunique() == 2 * len(small.items)


def test_what_cannot_work_says_why(small):
    bare = data_of({"u": "abcde"})
    for call, cause in [
        (lambda: recnb.fit(bare, "sasrec_t"), "needs item text, and events has no"),
        (lambda: recnb.pretrain([small, bare], "cowpirec"), "needs item text, and events has no"),
        (lambda: recnb.pretrain([small], "cowpirek"), "did you mean 'cowpirec'"),
        (lambda: recnb.fit(small, "cowpirec"), "needs pretrained="),
        (lambda: recnb.fit(small, "cowpirec", pretrained="."), "holds no result"),
        (lambda: recnb.fit(small, "popularity").with_items(small.catalogue), "no item that is new"),
    ]:
        with pytest.raises(recnb.RecnbError, match=cause):
            call()


def test_whitened_vectors_are_centred_and_uncorrelated_unless_a_network_came_with_them(demo, small):
    settings = {"zero_shot": True, "whiten": True}
    vectors = recnb.fit(demo, "sasrec_t", encoder="tiny", **settings).model.vectors.cpu().numpy()
    variances = np.linalg.eigvalsh(np.cov(vectors.T))
    assert np.abs(vectors.mean(0)).max() < 1e-4
    assert variances[-10] > 0.95 * variances[-1]
    source = recnb.pretrain([small], "zesrec", encoder="tiny", width=8, max_steps=1)
    model = recnb.fit(small, "zesrec", pretrained=source, **settings).model
    np.testing.assert_array_equal(model.vectors.cpu(), model.encoded)
