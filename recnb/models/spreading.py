"""Scoring many histories on all of a CPU's threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from recnb.hardware import using_threads
from recnb.models.base import Model
from recnb.models.tensors import BLOCK_ROWS
from recnb.ragged import Array


def spread(model: Model, rows: int, work: Callable[[Array], None]) -> None:
    """Have `work` cover the numbers below `rows`.

    Much of an exact model's scoring is too fine for torch to spread, so each thread takes blocks
    of its own. The scores then do not depend on the number of threads.
    """
    everyone, threads = np.arange(rows), torch.get_num_threads()
    if not model.exact or model.device.type != "cpu":
        work(everyone)
        return
    with using_threads(1), ThreadPoolExecutor(threads) as pool:
        blocks = np.split(everyone, everyone[BLOCK_ROWS::BLOCK_ROWS])
        list((pool.map if threads > 1 else map)(work, blocks))
