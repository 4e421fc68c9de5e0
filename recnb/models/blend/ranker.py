"""The second stage: a small network that corrects the scores of a history's candidates."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HIDDEN, STEPS, BATCH, RATE, DECAY = 32, 400, 256, 0.02, 0.1
FEWEST_HITS = 50
"""With fewer validation targets among the candidates, the ranker stays the identity."""


class Ranker(nn.Module):
    """The first feature is the first stage's log-probability."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(features), requires_grad=False)
        self.scale = nn.Parameter(torch.ones(features), requires_grad=False)
        self.hidden = nn.Linear(features, HIDDEN)
        self.direct, self.through = (nn.Parameter(torch.zeros(n)) for n in (features, HIDDEN))

    def forward(self, features: Tensor) -> Tensor:
        x = (features - self.shift) * self.scale
        return features[..., 0] + x @ self.direct + F.relu(self.hidden(x)) @ self.through

    @torch.enable_grad()
    def fit(self, features: Tensor, targets: Tensor) -> None:
        """`targets` holds the place of each history's next item among its candidates."""
        if len(targets) < FEWEST_HITS:
            return
        self.shift.copy_(features.mean((0, 1)))
        self.scale.copy_(1 / (features.std((0, 1)) + 0.05))
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=DECAY, fused=True)
        # Few examples get few steps, which keeps the ranker from learning them by heart.
        steps = min(STEPS, 20 + len(targets) // 10)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
            batch = torch.randint(len(targets), (BATCH,))
            F.cross_entropy(self(features[batch]), targets[batch]).backward()
            optimiser.step()
            optimiser.zero_grad()
