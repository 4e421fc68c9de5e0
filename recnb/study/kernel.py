"""One Jupyter kernel for a series of notebooks, which then share its imports and its workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync


class Kernel(AsyncKernelManager):
    """It runs in the caller's interpreter; installed kernels may belong to other environments."""

    def __init__(self) -> None:
        super().__init__(
            kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
        )
        self._client: AsyncKernelClient | None = None

    def client(self, **options: Any) -> Any:
        """papermill asks for one with each notebook, and leaves it open."""
        self.disconnect()
        self._client = super().client(**options)
        return self._client

    def disconnect(self) -> None:
        if self._client:
            self._client.stop_channels()
            self._client = None

    def forget(self) -> None:
        """Drop the variables and the history of the last notebook."""
        if self._client:
            run_sync(self._client.execute_interactive)("get_ipython().reset()", silent=True)


@contextmanager
def running() -> Iterator[Kernel]:
    """A kernel that starts with the first notebook."""
    kernel = Kernel()
    try:
        yield kernel
    finally:
        if kernel.has_kernel:
            run_sync(kernel.shutdown_kernel)()
        kernel.disconnect()
