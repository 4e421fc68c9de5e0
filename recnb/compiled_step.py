"""The eager training step, and the check that a model's compiled step must pass to replace it."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recnb.hardware import autocast, fork_random_state
from recnb.models.base import CompiledStep, Model

CHUNK_SIZE = 32
"""The eager reference accumulates over chunks, as fp32 needs more memory than the run itself."""


class StepError(NamedTuple):
    """Errors relative to the eager step in fp32."""

    loss: float
    gradient: float
    worst_parameter: float
    """The largest error in one parameter's gradient."""

    def __str__(self) -> str:
        return (
            f"loss {self.loss:.1e}, gradient {self.gradient:.1e}, "
            f"worst parameter {self.worst_parameter:.1e}"
        )


TOLERANCE = StepError(loss=0.01, gradient=0.01, worst_parameter=0.05)
ROUNDING_FACTOR = 4
"""A compiled step may exceed `TOLERANCE` by this many times the eager step's own rounding error.

In bf16, P5's compiled step has about twice that error, as it rounds its attention scores too.
"""


def run_eager_step(model: Model, batch: Any) -> Tensor:
    """Add the gradients of `batch` to each parameter's `grad`, and return its loss."""
    with model.computing():
        loss = model.loss(batch)
    loss.backward()
    return loss.detach()


def measure_errors(model: Model, step: CompiledStep, batch: Any) -> tuple[StepError, StepError]:
    """The errors of `step` and of the eager step at the model's precision, without dropout."""

    def collect_gradients(loss: float) -> tuple[float, list[Tensor]]:
        gradients = [p.grad.clone() for p in model.parameters() if p.grad is not None]
        model.zero_grad()
        return loss, gradients

    def run_chunks(context: Callable[[], torch.autocast]) -> tuple[float, list[Tensor]]:
        total = 0.0
        for start in range(0, len(batch), CHUNK_SIZE):
            chunk = batch[start : start + CHUNK_SIZE]
            with context():
                loss = model.loss(chunk) * len(chunk) / len(batch)
            loss.backward()
            total += loss.item()
        return collect_gradients(total)

    def compare_with_reference(loss: float, gradients: list[Tensor]) -> StepError:
        pairs = zip(gradients, expected_gradients, strict=True)
        errors = torch.stack([(actual - expected).norm() for actual, expected in pairs])
        norms = torch.stack([expected.norm() for expected in expected_gradients])
        return StepError(
            abs(loss / expected_loss - 1),
            (errors.norm() / norms.norm()).item(),
            (errors / (norms + 1e-4 * norms.norm())).max().item(),
        )

    model.eval()
    expected_loss, expected_gradients = run_chunks(lambda: autocast(torch.float32, model.device))
    eager_error = compare_with_reference(*run_chunks(model.computing))
    return compare_with_reference(*collect_gradients(step(batch).item())), eager_error


def build_verified_step(
    model: Model, epochs: Iterable[Sequence[Any]], step_count: int, batch: Any
) -> tuple[CompiledStep | None, str]:
    """The model's compiled step if it has one that matches the eager step, and a line for the log.

    It changes no weight and no random state.
    """
    started = time.monotonic()
    try:
        with fork_random_state(model.device):
            if (step := model.build_compiled_step(epochs, step_count)) is None:
                return None, ""
            error, eager_error = measure_errors(model, step, batch)
    except Exception as exception:
        model.zero_grad()
        cause = " ".join(f"{type(exception).__name__}: {exception}".split())[:500]
        return None, f"training eagerly, since the compiled step failed: {cause}"
    errors = f"relative errors: {error}; eager: {eager_error}"
    limits = (base + ROUNDING_FACTOR * e for base, e in zip(TOLERANCE, eager_error, strict=True))
    if not all(value <= limit for value, limit in zip(error, limits, strict=True)):
        return None, f"training eagerly, since the compiled step differs ({errors})"
    return step, f"compiled the training step in {time.monotonic() - started:.0f} s ({errors})"
