"""Residual quantisers: k-means level by level, or an autoencoder trained with its codebooks."""

import warnings
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits
lazy import torch
lazy from sklearn.cluster import KMeans
lazy from torch import nn
lazy from torch.nn import functional as F

from recnb.ragged import Array
lazy from recnb.hardware import using_threads

Quantiser = dict[str, Array]
"""`codebook 0` and on; before them, any layers `weight 0`, `bias 0` and on, with ReLU between."""
FITTED_ITEMS = 100_000
HIDDEN = (256, 128, 32)
BATCH, COMMITMENT = 1024, 0.25


def _nearest(vectors: Array, codebook: Array) -> Array:
    norms = (codebook**2).sum(1)
    parts = np.array_split(vectors, 1 + len(vectors) // 8192)
    return np.concatenate([(norms - 2 * part @ codebook.T).argmin(1) for part in parts])


def _parts(quantiser: Quantiser, kind: str) -> list[Array]:
    return [quantiser[f"{kind} {n}"] for n in range(sum(k.startswith(kind) for k in quantiser))]


def codes_of(vectors: Array, quantiser: Quantiser) -> Array:
    """Items × levels."""
    layers = zip(_parts(quantiser, "weight"), _parts(quantiser, "bias"), strict=True)
    for place, (weight, bias) in enumerate(layers):
        vectors = (vectors.clip(0) if place else vectors) @ weight.T + bias
    codes = []
    for codebook in _parts(quantiser, "codebook"):
        codes.append(_nearest(vectors, codebook))
        vectors = vectors - codebook[codes[-1]]
    return np.stack(codes, 1)


def fit_kmeans(vectors: Array, levels: int, codes: int, seed: int) -> Quantiser:
    rest, found = np.random.default_rng(seed).permutation(vectors)[:FITTED_ITEMS], {}
    # k-means warns of equal vectors, which the ID's counter tells apart.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for level in range(levels):
            means = KMeans(min(codes, len(rest)), max_iter=30, random_state=seed).fit(rest)
            found[f"codebook {level}"] = means.cluster_centers_
            rest = rest - means.cluster_centers_[means.labels_]
    return found


def fit_vae(vectors: Array, levels: int, codes: int, seed: int, steps: int) -> Quantiser:
    """TIGER's RQ-VAE. It starts as a plain autoencoder, whose k-means then start the codebooks."""

    def network(*widths: int) -> nn.Sequential:
        layers = [part for shape in pairwise(widths) for part in (nn.Linear(*shape), nn.ReLU())]
        return nn.Sequential(*layers[:-1])

    with torch.random.fork_rng([]), using_threads(1), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        x, widths = torch.as_tensor(vectors), (vectors.shape[1], *HIDDEN)
        encoder, decoder, books = network(*widths), network(*widths[::-1]), []
        optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], fused=True)
        for step in range(steps):
            if step == steps // 3:
                start = fit_kmeans(encoder(x).detach().numpy(), levels, codes, seed)
                books = [nn.Parameter(torch.as_tensor(book)) for book in start.values()]
                optimiser.add_param_group({"params": books})
            for group in optimiser.param_groups:
                group["lr"] = 3e-3 * (1 - step / steps)
            batch = x[torch.randperm(len(x))[:BATCH]]
            rest = latent = encoder(batch)
            loss = torch.zeros(())
            for book in books:
                code = book.index_select(0, torch.cdist(rest, book).argmin(1))
                loss = loss + F.mse_loss(code, rest.detach())
                loss = loss + COMMITMENT * F.mse_loss(rest, code.detach())
                rest = rest - code.detach()
            rebuilt = decoder(latent - rest.detach() if books else latent)
            (loss + F.mse_loss(rebuilt, batch, reduction="sum") / len(batch)).backward()
            optimiser.step()
            optimiser.zero_grad()
    found = {f"codebook {n}": book for n, book in enumerate(books)}
    for n, layer in enumerate(list(encoder)[::2]):
        found |= {f"{kind} {n}": values for kind, values in layer.named_parameters()}
    return {name: values.detach().numpy() for name, values in found.items()}
