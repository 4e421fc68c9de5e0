"""Where and how tensors are computed."""

import ctypes
import os
import platform
import timeit
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

import torch
lazy from joblib import cpu_count

Precision = Literal["auto", "fp32", "bf16"]


def cores() -> int:
    """The cores that this process may use."""
    return int(cpu_count(only_physical_cores=True))


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 itself; emulation is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    wanted = precision == "bf16" or (precision == "auto" and has_bf16(device))
    return torch.bfloat16 if wanted else torch.float32


def autocast(
    dtype: torch.dtype, device: torch.device, cache_enabled: bool | None = None
) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, dtype == torch.bfloat16, cache_enabled)


def fork_random_state(device: torch.device) -> AbstractContextManager[None]:
    """On exit, restore torch's generators of the CPU and of `device`."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def matrix_speed(dtype: torch.dtype, device: torch.device, size: int = 2048) -> float:
    """Operations a second in the fastest of a few large matrix products."""
    left, product = torch.ones(2, size, size, dtype=dtype, device=device)

    def multiply() -> None:
        torch.mm(left, left.T, out=product)[0, 0].item()

    return 2 * size**3 / min(timeit.repeat(multiply, number=1, repeat=4))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Stop glibc from handing freed tensors back to the kernel, which must then zero them anew."""
    if platform.libc_ver()[0] != "glibc" or "MALLOC_MMAP_MAX_" in os.environ:
        yield
        return
    libc, trim_threshold, mmap_threshold, mmap_max = ctypes.CDLL(None), -1, -3, -4
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, 2**31 - 1)
    try:
        yield
    finally:
        # These are the values at which glibc's own adaptive thresholds end up.
        libc.mallopt(mmap_max, 65536)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 64 << 20)
        libc.malloc_trim(0)
