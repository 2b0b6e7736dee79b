import pytest

from .memory_shortcuts import shortcuts
from .memory_site import MemorySite


@pytest.fixture(autouse=True, scope="module")
def with_shortcuts():
    with shortcuts():
        yield


@pytest.fixture
def site(tmp_path):
    return MemorySite(tmp_path)
