import os

import pytest

from .memory_site import MemorySite


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def site(tmp_path):
    return MemorySite(tmp_path)
