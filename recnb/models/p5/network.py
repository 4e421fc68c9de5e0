"""The forward pass of a transformers T5, on its own modules and weights.

It serves training and ranking on every device. `layout.py` describes its tensors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recnb.models.attention import attend
from recnb.models.dropout import Rate, dropout, relu_dropout
from recnb.models.p5.layout import MASK_VALUE, Rows, TrainingInputs

Attention = Callable[[Any, Tensor, Rate], Tensor]
"""From an attention module, the normalised states and the dropout rate to the mixed values."""


class _CpuNorm(torch.autograd.Function):
    """RMS norm in half the passes over memory that torch takes on a CPU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = (x.norm(dim=1, keepdim=True).square_() / x.shape[1] + epsilon).rsqrt_()
        ctx.save_for_backward(x, weight, scale)
        return (x * scale).mul_(weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, scale = ctx.saved_tensors
        both = grad * x
        d_weight, along = scale[:, 0] @ both, (both @ weight)[:, None] * scale**2 / x.shape[1]
        return torch.mul(grad, weight, out=both).addcmul_(x, -along).mul_(scale), d_weight, None


def _is_eager_cpu(x: Tensor) -> bool:
    return not (x.is_cuda or torch.compiler.is_compiling())


def _apply_norm(layer: Any, x: Tensor) -> Tensor:
    if _is_eager_cpu(x):
        return _CpuNorm.apply(x, layer.weight, layer.variance_epsilon)
    return F.rms_norm(x, x.shape[-1:], layer.weight, layer.variance_epsilon)


def project_heads(module: Any, names: str, x: Tensor) -> list[Tensor]:
    """A (tokens, heads, size) tensor for each of the projections `names`, such as "kv"."""
    weights = [getattr(module, name).weight for name in names]
    if _is_eager_cpu(x):
        parts = [F.linear(x, weight) for weight in weights]
    else:
        parts = list(F.linear(x, torch.cat(weights)).chunk(len(names), -1))
    return [part.unflatten(-1, (module.n_heads, -1)) for part in parts]


def compute_position_bias(stack: Any, length: int) -> Tensor:
    """(1, heads, length, length), with the future masked in a decoder.

    Each offset is looked up once, so the backward pass has few colliding additions.
    """
    module = stack.block[0].layer[0].SelfAttention
    offsets = torch.arange(1 - length, length, device=module.q.weight.device)
    buckets = module._relative_position_bucket(
        offsets,
        not stack.is_decoder,
        module.relative_attention_num_buckets,
        module.relative_attention_max_distance,
    )
    bias = module.relative_attention_bias(buckets).T
    if stack.is_decoder:
        bias = bias.masked_fill(offsets > 0, MASK_VALUE)
    return bias.unfold(1, length, 1).flip(1)[None].contiguous()


@dataclass
class RowAttention:
    """Self-attention with `position_bias`, or cross-attention to `memory`, within each sample."""

    queries: Rows
    keys: Rows
    position_bias: Tensor | None = None
    memory: Tensor | None = None

    def __call__(self, module: Any, x: Tensor, rate: Rate) -> Tensor:
        if self.memory is None:
            q, k, v = project_heads(module, "qkv", x)
        else:
            q, k, v = *project_heads(module, "q", x), *project_heads(module, "kv", self.memory)
        biases = self.queries.build_masks(self.keys)
        if self.position_bias is not None:
            biases = [self.position_bias[..., : b.shape[2], : b.shape[3]] + b for b in biases]
        parts = self.queries.gather_rows(q), self.keys.gather_rows(k), self.keys.gather_rows(v)
        groups = zip(*parts, biases, strict=True)
        return self.queries.gather_tokens([attend(*group, rate) for group in groups])


def _build_self_attention(stack: Any, rows: Rows) -> RowAttention:
    length = max(group.shape[1] for group in rows.segments)
    return RowAttention(rows, rows, compute_position_bias(stack, length))


class FoldedAttention:
    """Cross-attention for short targets, which projects no prompt token.

    q·(W m) = (Wᵀq)·m and Σ a (W m) = W (Σ a m), so both projections move to the few target tokens.
    """

    def __init__(self, queries: Rows, keys: Rows, memory: Tensor, head_count: int) -> None:
        self.queries = queries
        self.memories = [part[:, :, None] for part in keys.gather_rows(memory)]
        self.masks = [mask.repeat_interleave(head_count, 2) for mask in queries.build_masks(keys)]

    def __call__(self, module: Any, x: Tensor, rate: Rate) -> Tensor:
        to_keys, to_values = (
            w.weight.unflatten(0, (module.n_heads, -1)) for w in (module.k, module.v)
        )
        folded = torch.einsum("thd,hdm->thm", *project_heads(module, "q", x), to_keys)
        groups = zip(self.queries.gather_rows(folded), self.memories, self.masks, strict=True)
        mixed = [
            attend(q.flatten(1, 2)[:, :, None], memory, memory, mask, rate).reshape(q.shape)
            for q, memory, mask in groups
        ]
        return torch.einsum("thm,hdm->thd", self.queries.gather_tokens(mixed), to_values)


def embed_tokens(
    model: Any, tokens: Tensor, whole_words: Tensor, rate: Rate
) -> tuple[Tensor, Tensor]:
    """The encoder's and the decoder's inputs. One lookup gives both one dense gradient."""
    sizes = [len(whole_words), len(tokens) - len(whole_words)]
    prompts, previous = model.t5.shared(tokens).split(sizes)
    return dropout(prompts + model.whole_words(whole_words), rate), dropout(previous, rate)


def run_block(block: Any, x: Tensor, attentions: tuple[Attention, ...], rate: Rate) -> Tensor:
    """One layer, with its self-attention and, in a decoder, its cross-attention."""
    *layers, last = block.layer
    for layer, name, attention in zip(
        layers, ("SelfAttention", "EncDecAttention"), attentions, strict=False
    ):
        module = getattr(layer, name)
        mixed = attention(module, _apply_norm(layer.layer_norm, x), rate)
        x = x + dropout(module.o(mixed.flatten(1)), rate)
    dense, normed = last.DenseReluDense, _apply_norm(last.layer_norm, x)
    if hasattr(dense, "wi_0"):
        hidden = dropout(dense.act(dense.wi_0(normed)) * dense.wi_1(normed), rate)
    elif isinstance(dense.act, torch.nn.ReLU):
        hidden = relu_dropout(dense.wi(normed), rate)
    else:
        hidden = dropout(dense.act(dense.wi(normed)), rate)
    return x + dropout(dense.wo(hidden), rate)


def finish_stack(norm: Any, x: Tensor, rate: Rate) -> Tensor:
    """The final states, cast once for all the matrix products that read them."""
    states, device = dropout(_apply_norm(norm, x), rate), x.device.type
    return (
        states.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else states
    )


def compute_logits(t5: Any, states: Tensor) -> Tensor:
    if t5.config.scale_decoder_outputs:
        states = states * t5.config.d_model**-0.5
    weight = t5.lm_head.weight
    if _is_eager_cpu(states):
        return F.linear(states, weight)
    # cuBLAS selects a slow kernel unless the vocabulary size is aligned.
    return F.linear(states, F.pad(weight, (0, 0, 0, -len(weight) % 64)))[:, : len(weight)]


def compute_head_loss(t5: Any, states: Tensor, labels: Tensor, divisors: Tensor) -> Tensor:
    losses = F.cross_entropy(compute_logits(t5, states).float(), labels, reduction="none")
    return (losses * (divisors > 0) / divisors.clamp_min(1)).sum()


class Stages(NamedTuple):
    """The units of compilation. One compiled block serves all the layers of a stack."""

    embed_tokens: Callable[..., tuple[Tensor, Tensor]] = embed_tokens
    run_block: Callable[..., Tensor] = run_block
    finish_stack: Callable[..., Tensor] = finish_stack
    compute_head_loss: Callable[..., Tensor] = compute_head_loss


EAGER = Stages()


def run_stack(
    stack: Any, x: Tensor, attentions: tuple[Attention, ...], rate: Rate, stages: Stages = EAGER
) -> Tensor:
    for block in stack.block:
        x = stages.run_block(block, x, attentions, rate)
    return stages.finish_stack(stack.final_layer_norm, x, rate)


def encode_prompts(t5: Any, x: Tensor, rows: Rows, rate: Rate, stages: Stages = EAGER) -> Tensor:
    return run_stack(t5.encoder, x, (_build_self_attention(t5.encoder, rows),), rate, stages)


def compute_loss(model: Any, inputs: TrainingInputs, rate: Rate, stages: Stages = EAGER) -> Tensor:
    """P5's cross-entropy, averaged over each target's tokens and then over the targets."""
    t5, prompt_rows, target_rows = model.t5, inputs.prompt_rows, inputs.target_rows
    prompts, previous = stages.embed_tokens(model, inputs.tokens, inputs.whole_words, rate)
    memory = encode_prompts(t5, prompts, prompt_rows, rate, stages)
    cross: Attention = RowAttention(target_rows, prompt_rows, memory=memory)
    # Folding saves arithmetic for short targets, which limits a CPU but not a GPU.
    target_length = max(group.shape[1] for group in target_rows.segments)
    if stages is EAGER and not memory.is_cuda and target_length <= t5.config.d_kv // 4:
        cross = FoldedAttention(target_rows, prompt_rows, memory, t5.config.num_heads)
    attentions = _build_self_attention(t5.decoder, target_rows), cross
    states = run_stack(t5.decoder, previous, attentions, rate, stages)
    return stages.compute_head_loss(t5, states, inputs.labels, inputs.divisors)
