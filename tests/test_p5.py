"""P5's fast paths against transformers' own, on the GPU if there is one."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import stock_p5
import torch
from helpers import data_of
from p5_helpers import assert_same_loss_and_gradients, build_p5, save_gated_t5

import recnb
from recnb.hub import T5_SMALL
from recnb.models.attention import attend
from recnb.models.p5 import pretrained
from recnb.models.p5.prompts import TEMPLATES, Prompts
from recnb.ragged import Ragged
from recnb.runs.forecast import warn_if_long
from recnb.runs.spec import Spec


def asked(data, count):
    return data.held_out("test")[0].take(slice(count)), data.evaluated[:count]


@pytest.mark.parametrize("scheme", ["rid", "tid", "cid", "sid+iid"])
def test_prompts_are_what_the_tokenizer_makes_of_their_text(demo, scheme):
    ids = recnb.index(demo, scheme)
    tokenizer, templates = (
        pretrained.read_tokenizer(T5_SMALL),
        [*TEMPLATES, "(User_{user}), {history}"],
    )
    prompts = Prompts(tokenizer, ids, np.array([7, 12345, 0]), templates)
    tokenizer.add_tokens([token.text for token in ids.vocabulary if not token.piece])
    texts = [ids[item].replace(" ", "").replace("▁", " ") for item in demo.items]
    texts = [f"item_[{text} ]" if scheme == "tid" else f"item_{text}" for text in texts]

    histories = Ragged.from_lists([range(row, row + 1 + row**2) for row in range(len(templates))])
    users = np.resize([0, 1, -1], len(templates))
    found, _ = prompts.inputs(np.arange(len(templates)), users, histories)
    dropped_counts = []
    for row, template, user, history in zip(found, templates, users, histories, strict=True):
        suffixes = (" , ".join(texts[i] for i in history[start:]) for start in range(len(history)))
        candidates = [template.format(user=[7, 12345, 0][user], history=s) for s in suffixes]
        encoded = tokenizer(candidates, verbose=False)["input_ids"]
        expected = next(tokens for tokens in encoded if len(tokens) <= 512)
        assert row.tolist() == expected
        dropped_counts.append(encoded.index(expected))
    assert dropped_counts[0] == 0 < dropped_counts[-1]
    targets = prompts.targets(np.arange(len(texts)))
    assert [row.tolist() for row in targets] == tokenizer(texts)["input_ids"]


def test_an_item_longer_than_a_prompt_is_truncated_and_the_question_is_kept():
    data = data_of({"u": "babab"}, title={"a": "red tent " * 400, "b": "stove"})
    model = build_p5(
        data, "tid", checkpoint="tiny", templates=["After {history} what comes next ?"]
    )
    samples = np.array([[0, 0, 1], [0, 0, 2]])
    prompts, whole_words, _ = model.assemble(samples)
    short, truncated = prompts
    assert len(truncated) == 512
    assert truncated[-6:].tolist() == short[-6:].tolist()
    assert whole_words.max() < 512
    assert model.count_tokens(samples)[0].tolist() == prompts.lengths.tolist()


def test_whole_word_indices_are_the_papers():
    data = data_of({"u": "abab"}, title={"a": "Las Vegas Cigar Outlet"})
    history = Ragged.from_lists([data.items.get_indexer(["a", "b"])])

    def indices(ids):
        prompts = Prompts(
            pretrained.read_tokenizer(T5_SMALL),
            ids,
            np.array([7]),
            ["User_{user} has purchased {history}"],
        )
        return prompts.inputs(np.array([0]), np.array([0]), history)[1].tolist()

    own = recnb.index(data, {"a": ["a", "b"], "b": ["c", "d"]})
    assert indices(own) == [1, 1, 1, 2, 3, 4, 4, 4, 4, 5, 5, 6, 6, 6, 6, 0]
    assert indices(recnb.index(data, "tid"))[5:17] == [4] * 10 + [5, 5]


def test_templates_follow_the_papers_description():
    assert len(set(TEMPLATES)) == 10
    assert sum(t.index("user_{user}") < t.index("{history}") for t in TEMPLATES) == 8
    lengths = [len(template.split()) for template in TEMPLATES]
    assert 11 <= lengths[0] == min(lengths) <= max(lengths) <= 22


def test_an_epoch_has_the_papers_samples(small):
    model = build_p5(small, "iid", checkpoint="tiny", max_history=3)
    batches = model.batches(np.random.default_rng(0))
    samples = pd.DataFrame(np.concatenate(batches), columns=["template", "user", "position"])
    lengths = small.train.lengths
    assert {len(batch) for batch in batches} <= {size := len(batches[0]), size - 1, size + 1}
    assert len(batches) == -(-len(samples) // 128)
    counts = samples.groupby(["user", "template"]).size().unstack()
    assert (counts.to_numpy() == np.repeat(lengths[:, None] - 1, 10, axis=1)).all()
    assert (samples.position >= 1).all()
    assert (samples.position - lengths[samples.user]).max() == -1

    user = lengths.argmax()
    items = small.train.take(np.array([user])).values
    prompts, _, targets = model.assemble(np.array([[0, user, 5]]))
    expected, _ = model.questions(Ragged.from_lists([items[2:5]]), np.array([user]))
    assert prompts.values.tolist() == expected.values.tolist()
    assert targets.values.tolist() == model.prompts.targets(items[5:6]).values.tolist()


def test_new_tokens_and_number_pieces_are_drawn_as_in_the_paper(small):
    original, tokenizer = (
        pretrained.read_t5(T5_SMALL).shared.weight,
        pretrained.read_tokenizer(T5_SMALL),
    )
    numbers, kept = map(
        tokenizer.convert_tokens_to_ids, (["100", "43", "▁7"], ["▁", "▁item", "_", "</s>", "▁shop"])
    )
    weights = build_p5(small, "sid+iid").t5.shared.weight.cpu()
    assert torch.equal(weights[kept], original[kept])
    assert weights[numbers].abs().max() <= 10
    assert weights[numbers].std().item() == pytest.approx(20 / 12**0.5, rel=0.05)
    assert len(weights) == len(tokenizer) + len(small.items)
    assert weights[len(tokenizer) :].std(0).mean().item() == pytest.approx(1, rel=0.05)
    for model in (build_p5(small, "tid"), build_p5(small, "rid", number_embeddings="pretrained")):
        assert torch.equal(model.t5.shared.weight[numbers].cpu(), original[numbers])


@pytest.mark.parametrize("scheme", ["cid+iid", "tid"])
def test_loss_and_gradients_equal_the_padded_pass(small, scheme):
    assert_same_loss_and_gradients(build_p5(small, scheme))


def test_attention_with_dropout_has_the_fused_kernels_mean():
    q, k, v = torch.randn(3, 1, 5, 2, 4).expand(3, 4000, 5, 2, 4)
    bias = torch.randn(1, 2, 5, 5)
    dropped, plain = attend(q, k, v, bias, 0.1), attend(q, k, v, bias)
    assert not torch.allclose(dropped, plain, atol=0.05)
    torch.testing.assert_close(dropped.mean(0), plain[0], atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [
        ("cid", {"n": 3, "k": 30}),
        ("iid", {}),
        ("rid", {}),
        ("tid", {}),
        ("tid", {"max_tokens": 10}),
    ],
    ids=str,
)
def test_the_beam_returns_what_generate_returns(demo, scheme, settings):
    model = build_p5(demo, scheme, max_history=3, **settings)
    ours, _ = model.beams(*asked(demo, 3), 20, "keep")
    assert ours.tolist() == stock_p5.Generator(model)(*asked(demo, 3)).tolist()
    assert (ours >= 0).all() != ("max_tokens" in settings)


@pytest.mark.parametrize("seen", ["keep", "hide"])
@torch.no_grad()
def test_a_beam_as_wide_as_the_catalogue_is_exhaustive(small, seen):
    model, count = build_p5(small, "tid", max_history=2), len(small.items)
    history, user = asked(small, 1)
    everything = model.questions(history.take(np.zeros(count, int)), user.repeat(count))
    expected = stock_p5.target_log_probabilities(
        model, *everything, model.prompts.targets(np.arange(count))
    )
    if seen == "hide":
        expected[history.values] = -torch.inf
    ((_, scores),) = model.scores(history, user, count, seen)
    torch.testing.assert_close(scores[0], expected, atol=1e-3, rtol=1e-4)


def test_giving_up_on_lost_targets_changes_no_rank(demo):
    model = build_p5(demo, "tid", checkpoint="tiny", max_history=2)
    histories, users = asked(demo, 40)
    whole, _ = model.beams(histories, users, 20, "hide")
    targets = np.where(users % 2, whole[users, users // 2].cpu(), users)
    cut, _ = model.beams(histories, users, 20, "hide", targets)
    wanted = torch.tensor(targets, device=model.device)[:, None]
    assert torch.equal(cut == wanted, whole == wanted)
    assert (cut < 0).any()


def test_ranking_holds_no_more_users_at_once_when_there_are_more(small, monkeypatch):
    model, (history, user) = build_p5(small, "iid", checkpoint="tiny"), asked(small, 1)
    nothing = torch.zeros(1, 1, device=model.device)
    monkeypatch.setattr(model, "beams", lambda _, users, *rest: (nothing.long(), nothing))

    def most_at_once(count):
        chunks = model.scores(history.take(np.zeros(count, int)), user.repeat(count), 10, "keep")
        return max(len(rows) for rows, _ in chunks)

    assert most_at_once(5000) == most_at_once(20_000)


def test_bf16_trains_and_ranks_close_to_fp32(small):
    exact, rounded = (
        build_p5(small, "cid", checkpoint="tiny", precision=p) for p in ("fp32", "bf16")
    )
    batch = exact.batches(np.random.default_rng(0))[0][:8]
    with torch.autocast(exact.device.type, torch.bfloat16):
        assert rounded.loss(batch).item() == pytest.approx(exact.loss(batch).item(), rel=0.02)
        rounded.t5.config.dropout_rate = 0.1
        loss = rounded.train().loss(batch)
    loss.backward()
    assert all(p.grad.isfinite().all() for p in rounded.parameters())
    # A beam as wide as the catalogue, so that rounding cannot change which items are pruned.
    first, second = (
        next(model.eval().scores(*asked(small, 4), len(small.items), "hide"))[1]
        for model in (exact, rounded)
    )
    torch.testing.assert_close(first, second, atol=0.1, rtol=0)


def test_a_gated_t5_with_its_own_head_works_and_reopens_without_its_folder(small, tmp_path):
    t5 = save_gated_t5(directory := tmp_path / "t5")
    model = build_p5(small, "iid", checkpoint=str(directory))
    assert torch.equal(model.t5.lm_head.weight[:32100].cpu(), t5.lm_head.weight[:32100])
    assert torch.equal(model.t5.shared.weight[:32100].cpu(), t5.shared.weight[:32100])
    assert_same_loss_and_gradients(model)

    settings = {"checkpoint": str(directory), "max_steps": 1, "batch_size": 4, "precision": "fp32"}
    run = recnb.fit(data_of({"u": "abcde", "v": "edcba"}), "p5", **settings)
    t5.lm_head.weight.data += 1
    t5.save_pretrained(directory)
    assert Spec.of(run.data, "p5", **settings).key != run.key
    shutil.rmtree(directory)
    reopened = recnb.open_run(run.path)
    assert not reopened.model.t5.config.scale_decoder_outputs
    found = reopened.recommend({"u": list("abcd")}).set_index("item")["rank"]
    assert found["e"] == run.rank_arrays["test/keep"][0]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the notice is for machines without a GPU")
def test_a_long_cpu_run_is_announced(demo, capsys):
    warn_if_long([Spec.of(demo, "p5", checkpoint=T5_SMALL, max_steps=5), Spec.of(demo, "compact")])
    assert capsys.readouterr().err == ""
    warn_if_long([Spec.of(demo, "p5", checkpoint=T5_SMALL, epochs=200)])
    assert "--params cpu" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"templates": ["What next for user_{user} ?"]}, "needs {history} once"),
        ({"templates": []}, "templates"),
        ({"templates": ["very " * 600 + "{history}"], "checkpoint": "tiny"}, "leaves no room"),
        ({"checkpoint": os.curdir}, "not a T5 checkpoint"),
    ],
)
def test_bad_settings(small, settings, message):
    with pytest.raises(recnb.RecnbError, match=message):
        recnb.fit(small, "p5", **settings)
