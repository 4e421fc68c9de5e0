import os
from pathlib import Path

import pytest
import torch

import recnb
from recnb.data.demo import demo_shop

os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every test starts from an empty cache of its own."""
    monkeypatch.setenv("RECNB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RECNB_DATA")
    if not folder or not Path(folder, "beauty").is_dir():
        pytest.skip("needs the prepared data sets: set RECNB_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def beauty(real_data):
    return recnb.load("beauty")


@pytest.fixture(scope="session")
def demo():
    return recnb.load("demo")


@pytest.fixture(scope="session")
def small():
    """A shop of 120 users and 40 items."""
    return recnb.load(*demo_shop(users=120, items=40), name="small", min_events=1)


def pytest_collection_modifyitems(items):
    """The demo takes the longest by far, so it starts first."""
    items.sort(key=lambda item: "test_the_demo_writes" not in item.name)
