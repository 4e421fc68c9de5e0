"""Helpers for the tests of P5."""

import numpy as np
import stock_p5
import torch
import transformers

from recnb.hub import T5_SMALL
from recnb.models.p5 import pretrained
from recnb.runs.spec import Spec


def build_p5(data, scheme, **settings):
    torch.manual_seed(0)
    settings = {"checkpoint": T5_SMALL, "precision": "fp32"} | settings
    return Spec.of(data, "p5", scheme=scheme, **settings).build().eval()


def save_gated_t5(directory):
    """A one-layer T5 like flan-t5, with gated feed-forward layers and an untied head."""
    config = transformers.T5Config(
        d_model=16,
        d_kv=4,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
    )
    t5 = transformers.T5ForConditionalGeneration(config)
    t5.lm_head.weight = torch.nn.Parameter(torch.randn_like(t5.lm_head.weight))
    t5.save_pretrained(directory)
    pretrained.read_tokenizer(T5_SMALL).save_pretrained(directory)
    return t5


def assert_same_loss_and_gradients(model, step=None, batch=None):
    """Of `step`, by default the eager one, and of transformers' padded pass."""
    if batch is None:
        batch = model.batches(np.random.default_rng(0))[0][::22]
    model.zero_grad()
    if step:
        loss = step(batch)
    else:
        (loss := model.loss(batch)).backward()
    expected_loss = stock_p5.loss(model, batch)
    torch.testing.assert_close(loss, expected_loss, rtol=1e-4, atol=0)
    parameters = list(model.parameters())
    for parameter, expected in zip(
        parameters, torch.autograd.grad(expected_loss, parameters), strict=True
    ):
        assert (parameter.grad - expected).norm() <= 2e-3 * expected.norm()
