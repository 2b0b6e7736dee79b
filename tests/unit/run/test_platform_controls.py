"""Where a platform rolls the nodes itself, a control that needs our waves is refused by name."""

import pytest

from tests.sequencing.memory_site import HOOKS, STATIC, MemorySite

CONTROLS = {**HOOKS, "canary": "w1", "soak_seconds": 5, "deadline": "2h", "skip_blocked": True, "node_label": "a=b"}


@pytest.mark.parametrize(("name", "value"), [*CONTROLS.items(), ("rollback", "original")])
def test_on_openshift_4(tmp_path, name, value):
    site = MemorySite(tmp_path)
    result = site.run("rollback", {**STATIC, "hosts": None, "pool": "worker", name: value})
    assert result.rc == 2 and f"cpu_manager_{name}" in result.said("control_not_possible")
    assert site.cluster.writes == []
