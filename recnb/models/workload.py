"""The size of a training run, counted from its data and settings without building the model."""

from typing import Any, NamedTuple

from recnb.data.dataset import Data


class Workload(NamedTuple):
    steps: float = 0
    flops: float = 0
    """In matrix products: 6 operations for each weight that a token meets in training."""


def count_epoch_steps(sample_count: int, settings: Any) -> int:
    steps = max(-(-sample_count // settings.batch_size), min(settings.min_steps, sample_count))
    return int(min(steps, settings.max_epoch_steps or steps))


def count_workload(
    settings: Any, sample_count: int, total_flops: float, step_flops: float = 0
) -> Workload:
    """A run without early stopping, over samples that cost `total_flops` together."""
    epoch_size = min(sample_count, getattr(settings, "epoch_size", None) or sample_count)
    if not (epoch_steps := count_epoch_steps(epoch_size, settings)):
        return Workload()
    steps = min(epoch_steps * settings.epochs, settings.max_steps or float("inf"))
    batch_flops = total_flops * epoch_size / sample_count / epoch_steps
    return Workload(steps, steps * (batch_flops + step_flops))


def count_targets(data: Data) -> int:
    return len(data.train.values) - len(data.train)


def count_scored_items(data: Data, settings: Any) -> int:
    """The items that one target's loss scores."""
    if getattr(settings, "loss", None) == "binary" or not hasattr(settings, "negatives"):
        return 2
    is_full = len(data.items) <= settings.full_softmax_up_to
    return len(data.items) if is_full else int(settings.negatives)


def count_sequence_workload(
    data: Data, settings: Any, scored_items: float, target_flops: float = 0, step_flops: float = 0
) -> Workload:
    """A transformer that reads windows of histories and predicts at every position."""
    window_count = int((-(-(data.train.lengths - 1) // settings.max_history)).sum())
    width, layers = settings.width, getattr(settings, "layers", 1)
    target_flops += 6 * width * (12 * width * layers + scored_items)
    return count_workload(settings, window_count, count_targets(data) * target_flops, step_flops)
