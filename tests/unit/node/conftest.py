import pytest

from tests.unit.node.local_node import running_node


@pytest.fixture
def local(tmp_path, monkeypatch):
    with running_node(tmp_path, monkeypatch) as node:
        yield node
