"""P5's compiled step. On a GPU, every `StaticStep` here is also captured as a CUDA graph."""

import shutil

import numpy as np
import pytest
import torch
from p5_helpers import assert_same_loss_and_gradients, build_p5, save_gated_t5
from torch._dynamo.testing import CompileCounterWithBackend

import recnb
from recnb import training
from recnb.checkpoint import weights_of
from recnb.ids.schemes import SCHEMES
from recnb.models.dropout import dropout
from recnb.models.p5 import network, static_step
from recnb.models.p5.static_step import StaticStep, compile_stages
from recnb.runs import folder as files
from recnb.runs.compute import compute
from recnb.runs.spec import Spec

QUICK = {"checkpoint": "tiny", "max_steps": 6, "batch_size": 16, "max_history": 4}
QUICK |= {"validate_every": None, "precision": "fp32", "compile": True}


def draw_batches(model):
    return model.batches(np.random.default_rng(0))


@pytest.fixture
def uncompiled_stages(monkeypatch):
    """Static shapes without the compiler's minute."""
    monkeypatch.setattr(static_step, "compile_stages", network.Stages)


@pytest.mark.usefixtures("uncompiled_stages")
@pytest.mark.parametrize("scheme", SCHEMES)
def test_loss_and_gradients_equal_the_stock_models_for_every_scheme(small, scheme):
    settings = {"vectors": "collaborative", "codes": 4} if "rq" in scheme else {}
    settings |= {"steps": 5} if scheme == "rq-vae" else {}
    model = build_p5(small, scheme, checkpoint="tiny", batch_size=48, **settings)
    batches = draw_batches(model)
    step = StaticStep(model, [batches])
    ((row_count, _),) = step.layout.prompts.shapes
    assert row_count < 48
    for batch in (max(batches, key=len), min(batches, key=len), batches[0][:5]):
        assert_same_loss_and_gradients(model, step, batch)


@pytest.mark.usefixtures("uncompiled_stages")
@pytest.mark.parametrize("is_gated", [False, True])
def test_loss_and_gradients_equal_those_of_t5_small_and_of_a_gated_t5(small, tmp_path, is_gated):
    if is_gated:
        save_gated_t5(tmp_path / "t5")
    model = build_p5(
        small, "cid+iid", batch_size=6, **{"checkpoint": str(tmp_path / "t5")} if is_gated else {}
    )
    batches = draw_batches(model)[:3]
    assert_same_loss_and_gradients(model, StaticStep(model, [batches]), batches[1])


@pytest.mark.parametrize("is_gated", [False, True])
def test_an_epoch_traces_each_stage_once_without_a_graph_break(small, tmp_path, is_gated):
    save_gated_t5(tmp_path / "t5")
    checkpoint = str(tmp_path / "t5") if is_gated else "tiny"
    model = build_p5(
        small, "cid+iid", checkpoint=checkpoint, templates=["After {history}"], batch_size=32
    )
    batches, counter = draw_batches(model), CompileCounterWithBackend("aot_eager")
    step = StaticStep(model, [batches], compile_stages(backend=counter))  # fullgraph=True
    assert_same_loss_and_gradients(model, step, batches[0])
    # The block and the final norm are traced for the encoder and for the decoder.
    assert counter.frame_count == 6
    model.train()
    assert all(step(batch).isfinite() for batch in batches)
    assert counter.frame_count == 6
    assert len({len(batch) for batch in batches}) == 2


def test_on_beauty_padding_is_under_a_twentieth_of_the_tokens(beauty):
    model = build_p5(beauty, "cid+iid", checkpoint="tiny")
    batches = draw_batches(model)
    layout = StaticStep(model, [batches], network.Stages()).layout
    prompt_lengths, _ = model.count_tokens(np.concatenate(batches))
    assert prompt_lengths.sum() > 0.95 * layout.prompts.token_count * len(batches)


def test_hashed_dropout_masks_are_unbiased_and_uncorrelated():
    torch.manual_seed(0)
    ones = torch.ones(2048, 512)
    first, second = (dropout(ones, torch.tensor(0.1)) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert first.mean().item() == pytest.approx(1, abs=0.002)
    assert first.mean(0).std().item() == pytest.approx(first.std().item() / 2048**0.5, rel=0.15)
    shifted = [first.roll(shift) for shift in (1, 2, 64, 512, 2048, 2**16)]
    correlations = torch.corrcoef(torch.stack([first, second, *shifted]).flatten(1))[0, 1:]
    assert correlations.abs().max() < 0.005
    assert torch.equal(dropout(ones, torch.tensor(0.0)), ones)


@pytest.fixture
def dropout_settings(tmp_path):
    save_gated_t5(tmp_path / "t5")
    return QUICK | {"checkpoint": str(tmp_path / "t5")}


@pytest.mark.usefixtures("uncompiled_stages")
def test_each_call_draws_new_dropout_masks(small, dropout_settings):
    model = build_p5(small, "iid", **dropout_settings).train()
    batch = draw_batches(model)[0]
    step = StaticStep(model, [[batch]])
    assert len({step(batch).item() for _ in range(3)}) == 3


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_a_compiled_run_resumes_to_the_weights_of_an_uninterrupted_one(
    small, dropout_settings, monkeypatch
):
    spec = Spec.of(small, "p5", **dropout_settings)
    directory, progress = files.folder_of(spec), []
    compute(spec, directory, progress.append)
    assert progress[0].note.startswith("compiled the training step")
    uninterrupted = recnb.open_run(directory)
    assert uninterrupted.record["compiled"]
    expected = weights_of(uninterrupted.model)
    shutil.rmtree(directory)

    def interrupt_halfway(progress):
        if progress.done == 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SHARE", float("inf"))
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        compute(spec, directory, interrupt_halfway)
    progress.clear()
    compute(spec, directory, progress.append)
    assert [round(6 * p.done) for p in progress] == [3, 4, 5, 6]
    # Atomic additions in the embeddings' backward pass round differently between runs.
    torch.testing.assert_close(
        weights_of(recnb.open_run(directory).model), expected, atol=1e-5, rtol=0
    )


def raise_compiler_error(*arguments):
    raise RuntimeError("no compiler")


def double_loss(*arguments):
    return 2 * network.compute_head_loss(*arguments)


def detach_position_bias(block, x, attentions, rate):
    bias = attentions[0].position_bias
    detached = network.RowAttention(
        attentions[0].queries, attentions[0].keys, bias.detach() + 0 * bias
    )
    return network.run_block(block, x, (detached, *attentions[1:]), rate)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"run_block": raise_compiler_error}, "failed: RuntimeError: no compiler"),
        ({"compute_head_loss": double_loss}, "differs (relative errors: loss 1.0e+00"),
        ({"run_block": detach_position_bias}, "differs"),
    ],
)
def test_a_faulty_compiled_step_is_logged_and_the_run_continues_eagerly(
    small, dropout_settings, monkeypatch, stage, message
):
    monkeypatch.setattr(static_step, "compile_stages", lambda: network.Stages(**stage))
    run = recnb.fit(small, "p5", **dropout_settings)
    assert (
        f"training eagerly, since the compiled step {message}"
        in (run.path / "train.log").read_text()
    )
    assert not run.record["compiled"]
    eager = recnb.fit(small, "p5", **dropout_settings | {"compile": False})
    assert run.history.loss.item() == pytest.approx(eager.history.loss.item(), rel=1e-5)
