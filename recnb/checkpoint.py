"""The whole state of a training run, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from recnb.files import atomically


@dataclass
class Tally:
    """How far training has come."""

    threads: int
    step: int = 0
    seconds: float = 0.0
    epoch_loss: float = 0.0
    """Summed over the steps of the current epoch."""
    stopped: bool = False
    """Whether patience has run out."""
    compiled: bool = False
    """Whether the latest steps were compiled."""
    history: list[dict[str, Any]] = field(default_factory=list)


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """A copy of the parameters on the CPU, with tied ones once."""
    return {name: p.detach().to("cpu", copy=True) for name, p in model.named_parameters()}


@torch.no_grad()
def set_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    for name, parameter in model.named_parameters():
        parameter.copy_(weights[name])


@dataclass
class TrainingState:
    model: nn.Module
    optimiser: torch.optim.Optimizer
    tally: Tally
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights with the best validation score so far."""

    def save(self, path: Path) -> None:
        tensors = {f"model/{name}": p.detach() for name, p in self.model.named_parameters()}
        tensors |= {f"best/{name}": weights for name, weights in self.best.items()}
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}/{name}": value for name, value in moments.items()}
        tensors["random/cpu"] = torch.get_rng_state()
        if next(self.model.parameters()).is_cuda:
            tensors["random/cuda"] = torch.cuda.get_rng_state()
        with atomically(path) as partial:
            save_file(tensors, partial, {"tally": json.dumps(asdict(self.tally))})

    def resume(self, path: Path) -> None:
        """Take up the state in `path`. A missing or damaged file leaves training at its start."""
        parts: dict[str, dict[str, Tensor]] = {
            "model": {},
            "best": {},
            "optimiser": {},
            "random": {},
        }
        try:
            with safe_open(path, "pt") as file:
                self.tally = Tally(**json.loads(file.metadata()["tally"]))
                for key in file.keys():  # noqa: SIM118
                    part, name = key.split("/", 1)
                    parts[part][name] = file.get_tensor(key).clone()
        except FileNotFoundError, SafetensorError:
            return
        set_weights(self.model, parts["model"])
        self.best = parts["best"]
        optimiser = self.optimiser.state_dict()
        for key, value in parts["optimiser"].items():
            number, name = key.split("/")
            optimiser["state"].setdefault(int(number), {})[name] = value
        self.optimiser.load_state_dict(optimiser)
        torch.set_rng_state(parts["random"]["cpu"])
        if "cuda" in parts["random"] and torch.cuda.is_available():
            torch.cuda.set_rng_state(parts["random"]["cuda"])
