"""T5's decoder, a token at a time, for the live beams of many users."""

from typing import Any

import torch
from torch import Tensor

from recnb.models.attention import LengthGroups, attend
from recnb.models.dropout import Rate
from recnb.models.p5.network import compute_logits, compute_position_bias, project_heads, run_stack


class Decoder:
    """A user's beams share one set of cross-attention keys and values; dead beams cost nothing."""

    def __init__(self, t5: Any, memory: Tensor, everyone: LengthGroups, steps: int) -> None:
        """`everyone` holds all the prompts in one group."""
        self.t5, self.bias = t5, compute_position_bias(t5.decoder, steps)[0].permute(1, 2, 0)
        modules = [block.layer[1].EncDecAttention for block in t5.decoder.block]
        self.cross = {
            module: [everyone.spread(part)[0] for part in project_heads(module, "kv", memory)]
            for module in modules
        }
        (self.mask,) = everyone.key_masks()
        self.users = torch.arange(len(self.mask), device=memory.device)
        self.past: dict[tuple[Any, str], Tensor] = {}
        """Self-attention keys and values by module, as (steps so far, beams, heads, size)."""
        self.step = 0

    def advance(self, tokens: Tensor, parents: Tensor, users: Tensor, slots: Tensor) -> Tensor:
        """Each beam's next state, given its last token and its row in the previous call.

        `users` is ascending, and `slots` numbers the beams within each user.
        """
        active = users.unique_consecutive()
        if len(active) <= 0.75 * len(self.users):
            keep = torch.searchsorted(self.users, active)
            self.cross = {m: [part[keep] for part in pair] for m, pair in self.cross.items()}
            self.users, self.mask = active, self.mask[keep]
        rows, width = torch.searchsorted(self.users, users), int(slots.max()) + 1

        def extend_cache(module: Any, name: str, new: Tensor) -> Tensor:
            longer = new.new_empty(self.step + 1, *new.shape)
            if self.step:
                torch.index_select(self.past[module, name], 1, parents, out=longer[:-1])
            longer[-1] = new
            self.past[module, name] = longer
            return longer

        def attend_past(module: Any, x: Tensor, _: Rate) -> Tensor:
            q, k, v = project_heads(module, "qkv", x)
            k, v = extend_cache(module, "k", k), extend_cache(module, "v", v)
            scores = (k * q).sum(-1) + self.bias[self.step, : self.step + 1, None]
            return (scores.softmax(0)[..., None].to(v.dtype) * v).sum(0, dtype=v.dtype)

        def attend_prompt(module: Any, x: Tensor, _: Rate) -> Tensor:
            (q,) = project_heads(module, "q", x)
            by_user = q.new_zeros(len(self.users), width, *q.shape[1:])
            by_user[rows, slots] = q
            k, v = self.cross[module]
            return attend(by_user, k, v, self.mask)[rows, slots]

        states = run_stack(
            self.t5.decoder, self.t5.shared(tokens), (attend_past, attend_prompt), 0.0
        )
        self.step += 1
        return states

    def log_probabilities(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Of each beam's candidate `tokens`, under the softmax over the whole vocabulary."""
        parts, size = [], 4096 if states.is_cuda else 512
        for chunk, candidates in zip(states.split(size), tokens.split(size), strict=True):
            scores = compute_logits(self.t5, chunk).float()
            output = None if scores.is_cuda else scores  # In place, it stays in a CPU's cache.
            parts.append(torch.log_softmax(scores, 1, out=output).gather(1, candidates))
        return torch.cat(parts)
