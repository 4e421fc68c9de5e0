"""P5's forward and backward pass with static shapes: compiled and, on a GPU, one CUDA graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recnb.models.p5 import network
from recnb.models.p5.layout import BatchLayout
from recnb.ragged import Array


def compile_stages(**options: Any) -> network.Stages:
    # Each run has its own shapes, and a worker's earlier runs count towards the recompile limit.
    torch.compiler.reset()
    return network.Stages._make(
        torch.compile(stage, dynamic=False, fullgraph=True, **options) for stage in network.EAGER
    )


def measure_slots(model: Any, epochs: Iterable[Sequence[Array]]) -> Array:
    """(2, batches, slots): prompt and target lengths, with 0 in an empty slot."""
    batch_sizes, token_counts = [], []
    for batches in epochs:
        batch_sizes += [len(batch) for batch in batches]
        token_counts.append(np.array(model.count_tokens(np.concatenate(batches)), np.int32))
    is_filled = np.arange(max(batch_sizes)) < np.array(batch_sizes)[:, None]
    lengths = np.zeros((2, *is_filled.shape), np.int32)
    lengths[:, is_filled] = np.concatenate(token_counts, 1)
    return lengths


class StaticStep:
    """A `CompiledStep` of a P5. All its inputs are views of one buffer on the model's device.

    The optimiser stays outside the graph. Its few launches overlap with the replay, and it
    checkpoints like any other model's.
    """

    def __init__(
        self, model: Any, epochs: Iterable[Sequence[Array]], stages: network.Stages | None = None
    ) -> None:
        self.model, self.parameters = model, list(model.parameters())
        self.stages = stages or compile_stages()
        self.layout = BatchLayout.plan_static(*measure_slots(model, epochs))
        self.rate = torch.zeros((), device=model.device)
        self.buffer: Tensor | None = None
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Array) -> Tensor:
        self._upload_batch(batch)
        self.rate.fill_(self.model.dropout_rate)
        if not self.rate.is_cuda:
            return self._run_step()
        if self.graph is None:
            self.graph = self._capture_graph()
        self.graph.replay()
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient
        return self.loss.clone()

    def _upload_batch(self, batch: Array) -> None:
        start_token = self.model.t5.config.decoder_start_token_id
        prompts, whole_words, targets = self.model.assemble(batch)
        arrays = self.layout.collate_batch(prompts, whole_words, targets, start_token)
        values = torch.from_numpy(np.concatenate(arrays))
        if self.buffer is None:
            self.buffer = torch.empty_like(values, device=self.rate.device)
            self.inputs = self.layout.view_inputs(list(self.buffer.split(list(map(len, arrays)))))
        # From pinned memory, the copy does not wait for the previous step.
        self.buffer.copy_(values.pin_memory() if self.buffer.is_cuda else values, non_blocking=True)

    def _run_step(self) -> Tensor:
        self.model.zero_grad()
        # A graph must cast the weights at every replay, so autocast may not cache them.
        with self.model.computing(cache_enabled=False):
            loss = network.compute_loss(self.model, self.inputs, self.rate, self.stages)
        loss.backward()
        return loss.detach()

    def _capture_graph(self) -> torch.cuda.CUDAGraph:
        """Compilation and autotuning cannot be captured, so two warm-up steps come first."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                self._run_step()
        torch.cuda.current_stream().wait_stream(stream)
        self.model.zero_grad()
        with torch.cuda.graph(graph, stream=stream):
            self.loss = self._run_step()
        self.gradients = [parameter.grad for parameter in self.parameters]
        return graph
