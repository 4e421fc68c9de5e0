"""The best few of many scores."""

import torch
from torch import Tensor


def best_columns(scores: Tensor, count: int) -> Tensor:
    """The columns of each row's `count` highest scores, from the highest down.

    `topk` is slow on a CPU and `amax` is quick. The best columns lie within the `count` groups
    with the highest maxima, so only those are searched.
    """
    columns, size = scores.shape[1], int((scores.shape[1] / count) ** 0.5)
    if scores.is_cuda or size < 4:
        return scores.topk(count)[1]
    groups = columns // size
    maxima = scores[:, : size * groups].unflatten(1, (size, groups)).amax(1)
    members = maxima.topk(count, sorted=False)[1][:, None] + groups * torch.arange(size)[:, None]
    rest = torch.arange(size * groups, columns).expand(len(scores), -1)
    searched = torch.cat([members.flatten(1), rest], 1)
    return searched.gather(1, scores.gather(1, searched).topk(count)[1])
